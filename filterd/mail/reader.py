"""Bytes to a message: its id and its excerpt.

Time and memory are bounded for any input; past a limit the excerpt holds what was read. Threads may share this module.
"""

import re
from codecs import BOM_UTF8

from filterd.errors import InvalidInputError
from filterd.mail import mime
from filterd.mail.body import read_body
from filterd.mail.header_block import HeaderBlock, message_start
from filterd.mail.headers import read_headers
from filterd.mail.identity import message_id
from filterd.mail.message import Excerpt, Message
from filterd.mail.stamp import stamp
from filterd.mail.wrappers import unwrap

_BLANK = re.compile(rb"(?:%b)?\s*+" % BOM_UTF8)


def read_message(raw: bytes, replies: bool = True) -> Message:
    r"""Read mail that is being scored. Any bytes are a message. With `replies`, new text is told from quotes.

    >>> read_message(b"Subject: [SPAM] Hello\nContent-Type: text/html\n\n<p>Good <b>m</b>orning").excerpt.text
    'Good morning'
    """
    return _read(raw, mime.parse(raw, message_start(raw)), replies)


def read_lesson(raw: bytes) -> Message:
    """Read mail that a person teaches from: the original, if another filter wrapped it in a report."""
    if _BLANK.fullmatch(raw):
        raise InvalidInputError("the message is empty")
    original, root = unwrap(raw)
    lesson = _read(original, root, replies=True)
    if original is raw:
        return lesson
    # If it was the wrapper that passed through filterd, the lesson is on that, and not on whatever a sender enclosed.
    head = HeaderBlock(raw, message_start(raw), len(raw))
    wrapper_id = _id(raw, head)
    return Message(wrapper_id, lesson.excerpt) if head.get("x-filterd-id").strip() == wrapper_id else lesson


def _read(raw: bytes, root: mime.Part, replies: bool) -> Message:
    return Message(_id(raw, root.head), Excerpt(read_headers(root.head), *read_body(raw, root, replies)))


def _id(raw: bytes, head: HeaderBlock) -> str:
    # Below a line that is no field, a forged verdict is part of the body here, but delivery removes it.
    if head.end < len(raw) and any(head.lines(1)) and not raw.endswith((b"\n\n", b"\n\r\n"), 0, head.body):
        raw = stamp(raw, [("X-Filterd-Id", "")])
        head = HeaderBlock(raw, message_start(raw), len(raw))
    return message_id(raw, head)
