"""A spam that got through is reported. Is the next message of its campaign flagged?"""

import base64
import email
import quopri
import random
import re
from collections.abc import Iterator, Sequence
from email.message import Message
from itertools import islice

from bench.harness.bogofilter import Bogofilter
from bench.harness.corpora import SPAM, Mail
from bench.harness.daemon import Filterd
from bench.harness.options import BOGOFILTER, FILTERD, Start, parse_options
from bench.harness.tables import Row, print_table, share, target

STREAMS = ("spamassassin", "enron1", "enron3")
LESSONS, MAX_REPORTS = 1000, 200
CHANGED_SHARE = 0.1
MIN_FLAGGED = 0.9

WORD = re.compile(rb"(?<!\S)[A-Za-z]{3,}(?!\S)")
ENCODERS = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}


def near_copy(raw: bytes, vocabulary: Sequence[bytes]) -> bytes | None:
    """None if the message has no word to change, since its copy would be the same message."""
    chance = random.Random(raw)
    message = email.message_from_bytes(raw)
    texts = [part for part in message.walk() if part.get_content_maintype() == "text"]
    if not sum(change_words(part, vocabulary, chance) for part in texts):
        return None
    for name, value in {"To": "another-reader@example.org", "Message-ID": f"<{chance.random()}@example.org>"}.items():
        if name in message:
            message.replace_header(name, value)
    return message.as_bytes(policy=message.policy.clone(max_line_length=None))


def change_words(part: Message, vocabulary: Sequence[bytes], chance: random.Random) -> bool:
    original = part.get_payload(decode=True)
    starts = [word.start() for word in WORD.finditer(original)]
    chosen = set(chance.sample(starts, max(1, round(CHANGED_SHARE * len(starts))))) if starts else set()
    changed = WORD.sub(lambda word: chance.choice(vocabulary) if word.start() in chosen else word[0], original)
    encode = ENCODERS.get(str(part["Content-Transfer-Encoding"]).lower(), bytes)
    part.set_payload(encode(changed))
    return changed != original


def trials(
    filter: Filterd | Bogofilter, later: Sequence[Mail], vocabulary: Sequence[bytes]
) -> Iterator[tuple[bool, bool]]:
    """For each spam that gets through: whether its copy is flagged before the report, and after it."""
    for mail in later:
        if mail.label == SPAM and not filter.classify(mail.raw).flagged and (copy := near_copy(mail.raw, vocabulary)):
            before = filter.classify(copy).flagged
            filter.learn(mail)
            after = filter.classify(copy).flagged
            filter.forget(mail)
            yield before, after


def measure(name: str, start: Start, stream: Sequence[Mail]) -> Row:
    lessons, later = stream[:LESSONS], stream[LESSONS:]
    vocabulary = [word for mail in lessons for word in WORD.findall(mail.raw.partition(b"\n\n")[2])]
    with start() as filter:
        filter.learn_in_bulk(lessons)
        outcomes = list(islice(trials(filter, later, vocabulary), MAX_REPORTS))
    flagged = sum(after for _, after in outcomes)
    return {
        "Filter": name,
        "Reports": len(outcomes),
        "Copy flagged before": share(sum(before for before, _ in outcomes), len(outcomes)),
        "Copy flagged after": share(flagged, len(outcomes)),
        **(target(f"≥ {MIN_FLAGGED:.0%}", flagged >= MIN_FLAGGED * len(outcomes) > 0) if name == FILTERD else {}),
    }


def main() -> None:
    options = parse_options(__doc__, STREAMS, [BOGOFILTER])
    table = [
        {"Stream": stream, **measure(name, start, options.corpora.read(stream))}
        for stream in options.streams
        for name, start in options.filters.items()
    ]
    print_table(table)


if __name__ == "__main__":
    main()
