"""Splits a stream into its messages: those of an mbox (RFC 4155), or else the one message that it is.

Only one message is held at a time, and one over the size limit is a TooLargeError as soon as the limit is passed.
"""

import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from filterd.errors import TooLargeError
from filterd.mail import scan
from filterd.mail.header_block import FIELD, MBOX_LINE, message_start

# A `From ` line in a body is prose unless it has a date and a header follows it.
_SEPARATOR = re.compile(rb"\n(?=%b[^\r\n]{0,100}\r?\n(?:>From |%b))" % (MBOX_LINE, FIELD))
_LONGEST_SEPARATOR = 4096
_QUOTED_FROM = re.compile(rb"\n>(?=>*+From )")
_LAST_BLANK_LINE = re.compile(rb"(?<=\n)\r?\n\Z")


class Source(NamedTuple):
    """A message's bytes, and a `name` that tells a person where it came from."""

    name: str
    raw: bytes


def split_messages(name: str, opening: bytes, stream: BinaryIO, max_size: int, *, is_mbox: bool) -> Iterator[Source]:
    """`opening` is what was already read of `stream`."""
    pending, searched, count = bytearray(opening), 0, 0
    while True:
        while is_mbox and (separator := _SEPARATOR.search(pending, searched)):
            count += 1
            yield _source(f"{name}, message {count}", _unquoted(bytes(pending[: separator.end()])), max_size)
            del pending[: separator.end()]
            searched = 0
        searched = max(0, len(pending) - _LONGEST_SEPARATOR)
        if searched > max_size or not (more := stream.read(scan.WINDOW)):
            break
        pending += more
    last_name = f"{name}, message {count + 1}" if count else name
    _check_size(last_name, searched, max_size)
    yield _source(last_name, _unquoted(bytes(pending)) if is_mbox else bytes(pending), max_size)


def _source(name: str, raw: bytes, max_size: int) -> Source:
    _check_size(name, len(raw), max_size)
    return Source(name, raw)


def _check_size(name: str, size: int, max_size: int) -> None:
    if size > max_size:
        raise TooLargeError(f"{name}: the message is over the size limit of {max_size:,} bytes")


def _unquoted(entry: bytes) -> bytes:
    """Without what the mbox added: the `From ` line, a `>` before each other one, and the blank line at the end."""
    blank_line = _LAST_BLANK_LINE.search(entry, max(0, len(entry) - 2))
    return _QUOTED_FROM.sub(b"\n", entry[message_start(entry) : blank_line.start() if blank_line else None])
