"""Bytes to a message: its id and its excerpt.

Time and memory are bounded for any input; past a limit the excerpt holds what was read. Threads may share this module.
"""

import re
from codecs import BOM_UTF8

from msgspec.structs import replace

from filterd.errors import InvalidInputError
from filterd.mail import mime
from filterd.mail.body import read_body
from filterd.mail.decoding import decode_transfer
from filterd.mail.header_block import HeaderBlock, message_start
from filterd.mail.headers import read_headers
from filterd.mail.identity import message_id
from filterd.mail.message import Message
from filterd.mail.stamp import stamp

# Mail that passed several servers may have been wrapped by SpamAssassin on each.
MAX_WRAPPERS = 4

_BLANK = re.compile(rb"(?:%b)?\s*+" % BOM_UTF8)


def read_message(raw: bytes, replies: bool = True) -> Message:
    r"""Read mail that is being scored. Any bytes are a message. With `replies`, new text is told from quotes.

    >>> read_message(b"Subject: [SPAM] Hello\nContent-Type: text/html\n\n<p>Good <b>m</b>orning").excerpt.text
    'Good morning'
    """
    return _read(raw, mime.parse(raw, message_start(raw)), replies)


def read_lesson(raw: bytes) -> Message:
    """Read mail that a person teaches from: the original, if SpamAssassin wrapped it in a report.

    Only lessons are unwrapped. A sender can write such a wrapper too, so mail that is being scored is read whole.
    """
    if _BLANK.fullmatch(raw):
        raise InvalidInputError("the message is empty")
    original, root = _unwrap(raw)
    lesson = _read(original, root, replies=True)
    if original is raw:
        return lesson
    # If filterd scored the wrapper, the lesson takes the wrapper's id, and not that of whatever a sender enclosed.
    head = HeaderBlock(raw, message_start(raw), len(raw))
    wrapper_id = _id(raw, head)
    return Message(wrapper_id, lesson.excerpt) if head.get("x-filterd-id").strip() == wrapper_id else lesson


def _read(raw: bytes, root: mime.Part, replies: bool) -> Message:
    return Message(_id(raw, root.head), replace(read_body(raw, root, replies), headers=read_headers(root.head)))


def _id(raw: bytes, head: HeaderBlock) -> str:
    # After a malformed header line, a forged verdict counts as body here, but `stamp` removes it on delivery. So take
    # the id from the stamped copy, which is the one that people will report.
    if head.end < len(raw) and any(head.lines(1)) and not raw.endswith((b"\n\n", b"\n\r\n"), 0, head.body):
        raw = stamp(raw, [("X-Filterd-Id", "")])
        head = HeaderBlock(raw, message_start(raw), len(raw))
    return message_id(raw, head)


def _unwrap(raw: bytes) -> tuple[bytes, mime.Part]:
    """The message inside any SpamAssassin reports, and its MIME tree."""
    root = mime.parse(raw, message_start(raw))
    for _ in range(MAX_WRAPPERS):
        if (original := _original(root)) is None:
            break
        raw = decode_transfer(raw[original.start : original.end], original.encoding)
        root = mime.parse(raw, message_start(raw))
    return raw, root


def _original(root: mime.Part) -> mime.Part | None:
    """`report_safe 1` attaches it as message/rfc822 and `report_safe 2` as text/plain, each after the report."""
    if root.media_type != "multipart/mixed" or len(root.children) != 2:
        return None
    attached = root.children[1]
    return attached if attached.parameters.get("x-spam-type") == "original" and attached.start < attached.end else None
