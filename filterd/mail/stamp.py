"""Splices our headers into a message's own bytes, and takes out the verdicts that it came with.

Nothing is parsed and written again, so every other byte stays and DKIM still verifies. It takes linear time and
raises on no input.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from filterd.mail import scan
from filterd.mail.header_block import has_headers, message_start

_BLANK_LINE = re.compile(rb"\n\r?\n")
_FIELD_END = re.compile(rb"\n(?![ \t])")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f]+")


class Spliced(NamedTuple):
    """A message in two parts, so that a large one is passed on without a second copy of its body."""

    top: bytes
    rest: bytes | memoryview = b""

    def __bytes__(self) -> bytes:
        return b"".join(self)


class _FieldRemover:
    """Removes the fields whose names match, with their folded lines."""

    def __init__(self, names: bytes) -> None:
        field = rb"(?:%b)?(?i:%b)[ \t]*+:[^\r\n]*+(?:(?:\r\n?+|\n)[ \t][^\r\n]*+)*+" % (BOM_UTF8, names)
        # A later hop may take a bare CR for a line end. It goes with the field, and the real line end stays.
        self._after_bare_return = re.compile(rb"\r%b" % field)
        self._on_own_lines = re.compile(rb"\n(?:%b(?:\r\n?|\n|\Z)){1,1000}" % field)

    def remove(self, block: bytes) -> bytes:
        block, removed = self._after_bare_return.sub(b"", b"\n" + block), 1
        while removed:  # A match takes a bounded run of fields, since the regex engine keeps state for each.
            block, removed = self._on_own_lines.subn(b"\n", block)
        return block[1:]


_OURS = _FieldRemover(rb"x-filterd-[!-9;-~]*+")
_VERDICTS = _FieldRemover(rb"x-(?:filterd-[!-9;-~]*+|spam-flag|spam-status)")


def stamp(raw: bytes, headers: Sequence[tuple[str, str]], *, shadow: bool = False) -> bytes:
    r"""Put `headers` on top, below an mbox `From ` line. In shadow mode another filter's `X-Spam-*` fields stay.

    >>> stamp(b"x-spam-flag: NO\r\nSubject: Hello\r\n\r\nHello.", [("X-Filterd-Spam", "ham")])
    b'X-Filterd-Spam: ham\r\nSubject: Hello\r\n\r\nHello.'
    """
    return bytes(splice(raw, headers, shadow=shadow))


def splice(raw: bytes, headers: Sequence[tuple[str, str]], *, shadow: bool = False) -> Spliced:
    start = message_start(raw)
    end = _first_blank_line(raw, start)
    newline = _newline(raw, start)
    ours = [_CONTROLS.sub(" ", f"{name}: {value}").encode(errors="replace") + newline for name, value in headers]
    if has_headers(raw, start, end):
        kept = map((_OURS if shadow else _VERDICTS).remove, _runs_of_fields(raw, start, end))
        return Spliced(b"".join([raw[:start], *ours, *kept]), memoryview(raw)[end:])
    # Without a blank line, the text would be read as more of our headers.
    return Spliced(b"".join([raw[:start], *ours, newline if start < end else b""]), memoryview(raw)[start:])


def may_bear_verdicts(fields: bytes) -> bool:
    """A quick test. If it is false, `stamp` would remove none of these fields."""
    lower = fields.lower()
    return b"x-spam-" in lower or b"x-filterd-" in lower


def _runs_of_fields(raw: bytes, start: int, end: int) -> Iterator[bytes]:
    """A window of whole fields at a time, so that a flood of them lets other threads run."""
    while start < end:
        field_end = scan.search(_FIELD_END, raw, start + scan.WINDOW, end)
        cut = field_end.end() if field_end else end
        yield raw[start:cut]
        start = cut


def _first_blank_line(raw: bytes, start: int) -> int:
    """A mail store reads headers up to the first blank line, even past a malformed one."""
    if raw.startswith((b"\n", b"\r\n"), start):
        return start
    match = scan.search(_BLANK_LINE, raw, start, len(raw))
    return match.start() + 1 if match else len(raw)


def _newline(raw: bytes, start: int) -> bytes:
    """How the first line ends; CRLF, as on the wire, if none does."""
    line_feed = raw.find(b"\n", start)
    return b"\r\n" if line_feed < 0 or raw.endswith(b"\r", start, line_feed) else b"\n"
