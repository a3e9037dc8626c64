"""The spam classifier when people teach every message, or only spam, and when spam is padded with innocent words.

It runs the daemon's classifier and refit schedule in this process, as `filterd evaluate` does.
"""

import email
import random
from collections.abc import Iterator, Sequence
from itertools import product
from statistics import mean
from typing import NamedTuple

from bench.harness.corpora import HAM, SPAM, Mail, split
from bench.harness.options import parse_options
from bench.harness.tables import Row, print_table, share, target
from bench.near_copy import ENCODERS
from filterd.config.schema import SpamConfig
from filterd.engine import InMemoryClassifier
from filterd.mail.message import Message
from filterd.mail.reader import read_message
from filterd.toolbox.evaluation import Trial, score_then_learn, summarise
from filterd.toolbox.people import Habits, People

MAX_ROCA = {
    "spamassassin": 0.0495,
    "enron1": 0.0616,
    "enron3": 0.0341,
    "chinese": 0.0792,
    "trec06p": 0.0075,
    "trec07p": 0.005,
}
MIN_CAUGHT = 0.7
SEEDS = range(3)
SPAM_REPORTED = Habits(corrected=1, ham_corrected=0.01)
PADDED_STREAM, PADDING_WORDS, TAUGHT_SHARE = "spamassassin", 1000, 2 / 3

Stream = Sequence[tuple[str, Message]]


class Outcome(NamedTuple):
    roca: float
    flagged: float
    caught: float

    def cells(self) -> Row:
        return {
            "1-ROCA%": f"{self.roca:.4f}",
            "Ham flagged": f"{self.flagged:.2%}",
            "Spam caught": f"{self.caught:.1%}",
        }


def read(mails: Sequence[Mail]) -> Stream:
    return [(mail.label, read_message(mail.raw)) for mail in mails]


def outcome_of(trials: Sequence[Trial]) -> Outcome:
    summary = summarise(SpamConfig.labels, trials)
    flagged, caught = (row[SPAM] / sum(row.values()) for row in map(summary.confusion.get, (HAM, SPAM)))
    return Outcome(summary.roca_percent, flagged, caught)


def outcome(stream: Stream, habits: Habits, seed: int) -> Outcome:
    return outcome_of(score_then_learn(InMemoryClassifier(SpamConfig()), stream, People(SpamConfig(), habits, seed)))


def average(outcomes: Sequence[Outcome]) -> Outcome:
    return Outcome(*map(mean, zip(*outcomes, strict=True)))


def everything_taught(streams: dict[str, Stream]) -> Iterator[Row]:
    for name, stream in streams.items():
        found, bound = outcome(stream, Habits(), 0), MAX_ROCA[name]
        yield {"Every message taught": name, **found.cells(), **target(f"1-ROCA% ≤ {bound}", found.roca <= bound)}


def spam_reported(streams: dict[str, Stream]) -> Iterator[Row]:
    for name, stream in streams.items():
        found = average([outcome(stream, SPAM_REPORTED, seed) for seed in SEEDS])
        yield {"Spam reported, and 1% of ham": name, **found.cells()}


def escaped(text: bytes) -> bytes:
    return text.replace(b"&", b"&amp;").replace(b"<", b"&lt;")


def padded(raw: bytes, words: Sequence[str], before: bool, hidden: bool) -> bytes:
    """Every text part is padded. To hide the padding, a plain one becomes HTML."""
    message = email.message_from_bytes(raw)
    for part in [part for part in message.walk() if part.get_content_maintype() == "text"]:
        text, is_html = part.get_payload(decode=True), part.get_content_subtype() == "html"
        padding = " ".join(words).encode("ascii", "ignore")
        if hidden or is_html:
            text = text if is_html else b"<pre>%b</pre>" % escaped(text)
            padding = b"<div%b>%b</div>" % (b" style=display:none" * hidden, escaped(padding))
        if hidden and not is_html:
            part.set_type("text/html")
        encode = ENCODERS.get(str(part["Content-Transfer-Encoding"]).lower(), bytes)
        part.set_payload(encode(b"\n".join((padding, text) if before else (text, padding))))
    return message.as_bytes(policy=message.policy.clone(max_line_length=None))


def padding_rows(mails: Sequence[Mail]) -> Iterator[Row]:
    """The innocent words are drawn from the very ham that was taught."""
    taught, later = split(mails, TAUGHT_SHARE)
    model, lessons, chance = InMemoryClassifier(SpamConfig()), read(taught), random.Random(0)
    model.learn_all(lessons)
    innocent = [word for label, message in lessons if label == HAM for word in message.excerpt.text.split()]
    spam = [mail.raw for mail in later if mail.label == SPAM]

    def a_passage() -> list[str]:
        start = chance.randrange(len(innocent) - PADDING_WORDS)
        return innocent[start : start + PADDING_WORDS]

    def random_words() -> list[str]:
        return chance.choices(innocent, k=PADDING_WORDS)

    def caught(raws: Sequence[bytes]) -> int:
        return sum(model.classify(read_message(raw))[0].label == SPAM for raw in raws)

    yield {"Padding": "none", "Spam caught": share(caught(spam), len(spam))}
    for hidden, before, draw in product((False, True), (True, False), (random_words, a_passage)):
        count = caught([padded(raw, draw(), before, hidden) for raw in spam])
        name = draw.__name__.replace("_", " "), "before" if before else "after", "hidden" if hidden else "visible"
        verdict = target(f"≥ {MIN_CAUGHT:.0%}", count >= MIN_CAUGHT * len(spam))
        yield {"Padding": ", ".join(name), "Spam caught": share(count, len(spam)), **verdict}


def main() -> None:
    options = parse_options(__doc__, list(MAX_ROCA))
    mails = {name: options.corpora.read(name) for name in options.streams}
    streams = {name: read(each) for name, each in mails.items()}
    for table in everything_taught, spam_reported:
        print_table(list(table(streams)))
    if PADDED_STREAM in mails:
        print_table(list(padding_rows(mails[PADDED_STREAM])))


if __name__ == "__main__":
    main()
