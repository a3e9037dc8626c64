"""The spam classifier when its refits are late, and on a long stream that is mostly spam.

Like the robustness benchmark, it runs the daemon's classifier and refit schedule in this process.
"""

import random
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from bench.harness.corpora import SPAM
from bench.harness.options import parse_options
from bench.harness.tables import Row, print_table
from bench.robustness import FEW_CORRECTIONS, MAX_ROCA, SPAM_REPORTED, Stream, outcome, read
from filterd.config.schema import SpamConfig
from filterd.engine.scoring.verdict import Verdict
from filterd.mail.excerpt import Excerpt, Message
from filterd.model.information import Floats
from filterd.toolbox.feedback import Habits
from filterd.toolbox.models import ScratchModel

DELAYS = (100, 300, 1000)
# The part of the long stream over which each corpus is spread, so that kinds of mail come and go.
SEASONS = {"spamassassin": (0, 1), "enron1": (0, 0.6), "enron3": (0.4, 1), "chinese": (0.2, 1)}
MEAN_COPIES, CAMPAIGN_LENGTHS = 6, (0.001, 0.01, 0.08)
FEEDBACK = {"every message": Habits(), "30% corrected": FEW_CORRECTIONS, "spam, and 1% of ham": SPAM_REPORTED}


class LateModel(ScratchModel):
    """A refit reads the lessons when it falls due, and takes in newer ones when it ends, `delay` messages later."""

    def __init__(self, delay: int) -> None:
        super().__init__(SpamConfig())
        self._delay, self._left = delay, 0
        self._replayed: dict[str, str] = {}

    def judge(self, message: Message) -> tuple[Verdict, Floats]:
        self._left -= 1
        if self._replayed and self._left < 0:
            self._publish()
        return super().judge(message)

    def _refit(self) -> None:
        if not self._replayed:
            self._replayed, self._left = dict(self._labels), self._delay

    def _publish(self) -> None:
        taught, self._labels, self._replayed = self._labels, self._replayed, {}
        super()._refit()
        for id in [id for id in taught if id not in self._labels]:
            counted = self.classifier.weigh(self._samples[id], taught[id])
            self.classifier.count(id, counted)
            self._labels[id], self._increments[id] = taught[id], counted.increment


def late_rows(streams: dict[str, Stream]) -> Iterator[Row]:
    for name, stream in streams.items():
        for delay in DELAYS:
            yield {"Stream": name, "Messages late": delay, **outcome(stream, Habits(), 0, LateModel(delay)).cells()}


def reworded(excerpt: Excerpt, share: float, words: Sequence[str], chance: random.Random) -> Excerpt:
    """That share of the words, in the headers too, gives way to `words` and to new ones, half and half."""

    def another() -> str:
        return chance.choice(words) if words and chance.random() < 0.5 else f"{chance.getrandbits(24):x}"

    def reword(text: str) -> str:
        return " ".join(another() if chance.random() < share else word for word in text.split())

    headers = tuple((name, reword(value)) for name, value in excerpt.headers)
    return replace(excerpt, headers=headers, text=reword(excerpt.text))


def campaign(spam: Message, words: Sequence[str], chance: random.Random) -> Iterator[tuple[float, Message]]:
    """Copies of a spam, each with how long after it it comes, as a share of the whole stream."""
    length, share = chance.choice(CAMPAIGN_LENGTHS), chance.uniform(0.1, 0.6)
    for _ in range(round(chance.expovariate(1 / MEAN_COPIES))):
        copy = Message(f"{chance.getrandbits(128):032x}", reworded(spam.excerpt, share, words, chance))
        yield chance.expovariate(1 / length), copy


def with_campaigns(streams: dict[str, Stream]) -> Stream:
    chance, timed = random.Random(0), []
    for name, stream in streams.items():
        (start, end), words = SEASONS[name], []
        for at, (label, message) in enumerate(stream):
            time = start + (end - start) * at / len(stream)
            timed.append((time, label, message))
            if label == SPAM:
                timed += [(time + delay, SPAM, copy) for delay, copy in campaign(message, words, chance)]
                words = message.excerpt.text.split()
    return [(label, message) for time, label, message in sorted(timed, key=lambda each: each[0]) if time < 1]


def long_rows(streams: dict[str, Stream]) -> Iterator[Row]:
    first = next(iter(streams))
    for name, parts in (first, {first: streams[first]}), ("all", streams):
        stream = with_campaigns(parts)
        size = f"{len(stream):,}, {sum(label == SPAM for label, _ in stream) / len(stream):.0%} spam"
        for taught, habits in FEEDBACK.items():
            yield {"Made from": name, "Messages": size, "Taught": taught, **outcome(stream, habits, 0).cells()}


def main() -> None:
    options = parse_options(__doc__, list(MAX_ROCA))
    streams = {name: read(options.corpora.read(name)) for name in options.streams}
    for table in late_rows, long_rows:
        print_table(list(table(streams)))


if __name__ == "__main__":
    main()
