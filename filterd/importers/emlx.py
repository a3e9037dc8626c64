"""Apple Mail's .emlx file: a line with the message's length, the message, and a property list with its flags."""

import re
from codecs import BOM_UTF8
from typing import NamedTuple

from filterd.mail.header_block import FIELD, MBOX_LINE

MAX_WRAPPING = 1024 * 1024

_LENGTH_LINE = re.compile(rb"(?:%b)?(\d{1,10}) *\r?\n(?=%b|%b)" % (BOM_UTF8, FIELD, MBOX_LINE))
_PROPERTY_LIST = re.compile(rb"<\?xml[^>]*+>\s*+(?:<!DOCTYPE[^>]*+>\s*+)?<plist")
_FLAGS = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})<")
_DELETED = 0x2


class Emlx(NamedTuple):
    raw: bytes
    is_deleted: bool


def read_emlx(content: bytes) -> Emlx | None:
    """None for any other file, such as a text that begins with an order number."""
    if not (line := _LENGTH_LINE.match(content)):
        return None
    start, end = line.end(), line.end() + int(line[1])
    properties = _PROPERTY_LIST.match(content, max(0, content.rfind(b"<?xml")))
    if not properties or (len(content) >= end > properties.start() and not content[end:].strip()):
        return Emlx(content[start:end], False) if len(content) >= end and not content[end:].strip() else None
    # The length is wrong once a copy has changed the line ends.
    if end > properties.start() or content[end : properties.start()].strip():
        end = properties.start()
    flags = _FLAGS.search(content, end)
    return Emlx(content[start:end], bool(flags and int(flags[1]) & _DELETED))
