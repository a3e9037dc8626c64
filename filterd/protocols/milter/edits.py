"""The packets that have the mail server do to a message what the SMTP door does itself. No other byte is touched."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from filterd.engine.scoring.routing import Move
from filterd.mail.stamp import may_bear_verdicts, stamp
from filterd.mail.subject import tagged_subject
from filterd.protocols.milter import packets
from filterd.protocols.milter.conversation import Mail
from filterd.protocols.smtp.paths import MailPath
from filterd.protocols.smtp.text import to_bytes


def header_edits(head: bytes, mail: Mail, headers: Sequence[tuple[str, str]], tag: str, shadow: bool) -> bytes:
    """`head` is the message's fields, joined."""
    changes = list(_without_verdicts(mail.fields, shadow)) if may_bear_verdicts(head) else []
    added = [(name.encode(), b" " + value.encode()) for name, value in headers]
    if tag and (subject := tagged_subject(head, tag)):
        if subject.span:
            changes.append((b"Subject", 1, subject.value))
        else:
            added.append((b"Subject", subject.value))
    # From the bottom up: a deletion renumbers the headers below it, and each insertion goes on top.
    edits = [packets.change_header(name, number, _as_sent(value, mail)) for name, number, value in reversed(changes)]
    edits += [packets.insert_header(name, _as_sent(value, mail)) for name, value in reversed(added)]
    return b"".join(edits)


def recipient_edits(recipients: Sequence[MailPath], moves: Mapping[int, Move]) -> bytes:
    """An address that gets a copy anyway is neither deleted nor added again."""
    before = {recipient.address.lower() for recipient in recipients}
    paths = [each.redirected(moves[place].address) if place in moves else each for place, each in enumerate(recipients)]
    after = {path.address.lower(): path for path in reversed(paths)}
    added = [_addition(path) for address, path in after.items() if address not in before]
    gone = [
        packets.delete_recipient(to_bytes(each.address)) for each in recipients if each.address.lower() not in after
    ]
    return b"".join([*added, *gone])


def _without_verdicts(fields: Sequence[bytes], shadow: bool) -> Iterator[tuple[bytes, int, bytes]]:
    """The name, number and new value of each field that stamping would take out or shorten."""
    seen: Counter[bytes] = Counter()
    for field in fields:
        name = field.partition(b":")[0].rstrip()
        seen[name.lower()] += 1
        if may_bear_verdicts(field) and len(kept := stamp(field, (), shadow=shadow)) < len(field):
            yield name, seen[name.lower()], kept.partition(b":")[2].removesuffix(b"\r\n")


def _as_sent(value: bytes, mail: Mail) -> bytes:
    return value if mail.keeps_space else value.removeprefix(b" ")


def _addition(path: MailPath) -> bytes:
    parameters = (path.parameters[name] for name in ("NOTIFY", "ORCPT") if name in path.parameters)
    return packets.add_recipient(to_bytes(path.address), to_bytes(" ".join(parameters)))
