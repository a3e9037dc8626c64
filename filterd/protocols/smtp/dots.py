"""A message between DATA and its final dot (RFC 5321 section 4.5.2), read and written in bulk. Nothing here fails.

Only CRLF.CRLF ends a message (section 4.1.1.4). Some servers also end it at a lone dot after a bare CR or LF, which
would let its sender smuggle a second message past us. On the way out, that one line end is mended to CRLF, so that
the dot is doubled like any other. No other byte changes.

Each piece is first searched for a dot alone. That is many times faster, and base64, the bulk of large mail, has none.
"""

import io
import re
from collections.abc import Iterator

from filterd.mail.stamp import Spliced

PIECE_SIZE = 256 * 1024

_END = b"\r\n.\r\n"
_STARTS_OF_END = (b"\r\n.\r", b"\r\n.", b"\r\n", b"\r", b"")

# Each pattern starts with a literal, which `re` finds many times faster than a look-behind.
_FINAL_DOT = re.compile(rb"\n\.\r\n(?<=\r\n\.\r\n)")
_LEADING_DOT = re.compile(rb"\n\.(?<=\r\n\.)")
_LONE_DOT_AFTER_BARE_LF = re.compile(rb"\n\.(?<!\r\n\.)(?![^\r\n])")
_LONE_DOT_AFTER_BARE_CR = re.compile(rb"\r\.(?![^\r\n])")
# A piece may end before a line end, or two bytes into a line. That keeps each dot with the bytes around it.
_SAFE_CUT = re.compile(rb"\r|(?<!\r)\n|(?<=[^\r\n]{2})|\Z")
_FARTHEST_CUT = 4  # Any so many bytes hold a safe cut.


class MessageDecoder:
    r"""Collects one message from bytes in any pieces. Past `max_size` it keeps nothing, and only looks for the end.

    >>> decoder = MessageDecoder(max_size=100)
    >>> decoder.feed(b"..profile\r\n."), decoder.feed(b"\r\nQUIT\r\n"), decoder.message
    (None, b'QUIT\r\n', b'.profile\r\n')
    """

    def __init__(self, max_size: int) -> None:
        self._room = max_size
        self._collected = io.BytesIO()
        # The line end of the DATA command is put first, so that the first line is like any other.
        self._undecided = b"\r\n"
        self._at_start = True

    @property
    def message(self) -> bytes | None:
        """None if it was too large."""
        return self._collected.getvalue() if self._room >= 0 else None

    def feed(self, data: bytes) -> bytes | None:
        """Gives what follows the message once it has ended, and None until then."""
        data = self._undecided + data
        if b"." in data and (end := _FINAL_DOT.search(data)):
            self._collect(data[: end.start() + 1])
            return data[end.end() :]
        self._undecided = next(filter(data.endswith, _STARTS_OF_END))
        self._collect(data.removesuffix(self._undecided))
        return None

    def _collect(self, stuffed: bytes) -> None:
        text = _LEADING_DOT.sub(b"\n", stuffed) if b"." in stuffed else stuffed
        if text and self._at_start:
            text, self._at_start = text[2:], False
        self._room -= len(text)
        if self._room >= 0:
            self._collected.write(text)
        else:
            self._collected.close()


def encode_message(message: Spliced, piece_size: int = PIECE_SIZE) -> Iterator[bytes]:
    r"""The message as it goes on the wire, in pieces of about `piece_size`. The last one holds the final dot.

    >>> list(encode_message(Spliced(b".profile\r\nbare\n", b".\r\n")))
    [b'..profile\r\nbare\r\n..\r\n.\r\n']
    """
    opening = b"." if next(filter(None, message), b"")[:1] == b"." else b""
    held = b""  # What follows the last safe cut goes out with the next piece.
    for part in message:
        if not part:
            yield b""
        for start in range(0, len(part), piece_size):
            held += part[start : start + piece_size]
            cut = len(held) >= piece_size and _SAFE_CUT.search(held, max(1, len(held) - _FARTHEST_CUT))
            if cut and cut.start() < len(held):
                yield opening + _stuff(held[: cut.start()])
                opening, held = b"", held[cut.start() :]
    yield opening + _stuff(held) + (b".\r\n" if not held or held.endswith(b"\r\n") else _END)


def _stuff(text: bytes) -> bytes:
    if b"." not in text:
        return text
    mended = _LONE_DOT_AFTER_BARE_CR.sub(b"\r\n.", _LONE_DOT_AFTER_BARE_LF.sub(b"\r\n.", text))
    return _LEADING_DOT.sub(b"\n..", mended)
