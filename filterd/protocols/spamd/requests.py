"""Reads a spamd request, without I/O: a line such as `CHECK SPAMC/1.5`, headers, a blank line and the message.

Exim's `variant=rspamd` has the same shape, with `RSPAMC` for `SPAMC`. A broken request raises InvalidInputError, and
one past a limit TooLargeError, as soon as that shows. Neither quotes the request.
"""

import io
import re
from typing import NamedTuple

from filterd.errors import InvalidInputError
from filterd.protocols.compression import check_size

MAX_HEAD = 256 << 10  # Exim names each recipient in a header.
MAX_ENVELOPE = 2 << 20
WITHOUT_MESSAGE = ("PING", "SKIP")
COMMANDS = (*WITHOUT_MESSAGE, "CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL")

_REQUEST_LINE = re.compile(rb"([A-Z_]+) (R?SPAMC)/(\d\.\d)")
_HEADER = re.compile(rb"([!-9;-~]+):(.*)")
_EXIM_ENVELOPE = re.compile(rb"From .*\n(?:X-Envelope-From: (.*)\n)?(?:X-Envelope-To: (.*)\n)?")
_LENGTH = re.compile(r"[0-9]{1,18}")


class Request(NamedTuple):
    """The headers' names are in lower case."""

    command: str
    protocol: str
    version: str
    headers: tuple[tuple[bytes, bytes], ...] = ()
    body: bytes = b""

    @property
    def is_in_exim_dialect(self) -> bool:
        return self.protocol == "RSPAMC" or (self.command, self.version) == ("REPORT", "1.2")

    def header(self, name: bytes) -> str:
        return next((value.decode(errors="replace") for key, value in self.headers if key == name), "")


class RequestParser:
    r"""A connection carries one request, so whatever follows it is ignored.

    >>> parser = RequestParser(max_size=100)
    >>> parser.feed(b"CHECK SPAMC/1.5\r\nContent-length: 5\r\n\r\nHel")
    >>> parser.feed(b"lo").body
    b'Hello'
    """

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._request: Request | None = None
        self._headers: list[tuple[bytes, bytes]] = []
        self._line = bytearray()
        self._head_room = MAX_HEAD
        self._is_in_head = True
        self._length: int | None = None
        self._body = io.BytesIO()  # Its `getvalue` makes no copy, which for a large message would stall the worker.

    def feed(self, data: bytes) -> Request | None:
        """None until the request is whole. Empty `data` says that the client has closed its end."""
        stream = io.BytesIO(data)
        while self._is_in_head and (piece := stream.readline(self._head_room)):
            self._line += piece
            self._head_room -= len(piece)
            if piece.endswith(b"\n"):
                self._take_line(bytes(self._line[:-1]).removesuffix(b"\r"))
                self._line.clear()
            if self._is_in_head and not self._head_room:
                raise InvalidInputError(f"the request's head is over {MAX_HEAD} bytes")
        if self._request and not self._is_in_head:
            self._body.write(stream.read())
            check_size(size := self._body.tell() if self._length is None else self._length, self._max_size)
            # Without a Content-length, the message ends where the client closes its end.
            if self._body.tell() >= size and (self._length is not None or not data):
                self._body.truncate(size)
                return _without_envelope(self._request, self._body)
        if not data:
            raise InvalidInputError("the request was cut short")
        return None

    def _take_line(self, line: bytes) -> None:
        if not self._request:
            self._request = _read_request_line(line)
            if self._request.command in WITHOUT_MESSAGE:
                self._is_in_head, self._length = False, 0
        elif header := _HEADER.fullmatch(line):
            self._headers.append((header[1].lower(), header[2].strip()))
        elif line:
            raise InvalidInputError("a header is not `Name: value`")
        else:
            self._request, self._is_in_head = self._request._replace(headers=tuple(self._headers)), False
            if length := self._request.header(b"content-length"):
                if not _LENGTH.fullmatch(length):
                    raise InvalidInputError("Content-length is not a number")
                self._length = int(length)


def _read_request_line(line: bytes) -> Request:
    if not (match := _REQUEST_LINE.fullmatch(line)):
        raise InvalidInputError("this port speaks spamd's protocol, as in `CHECK SPAMC/1.5`")
    request = Request(match[1].decode(), match[2].decode(), match[3].decode())
    known = COMMANDS if request.protocol == "SPAMC" else ("CHECK",)
    if request.command not in known:
        raise InvalidInputError(f"unknown command; the commands are {', '.join(known)}")
    return request


def _without_envelope(request: Request, body: io.BytesIO) -> Request:
    r"""Exim writes the envelope on top of the message. It is not delivered, so it must not be scored.

    It moves to the request's headers, where `variant=rspamd` has put it already.

    >>> sent = io.BytesIO(b"From x\nX-Envelope-To: a@example.org\nTo: b\n")
    >>> _without_envelope(Request("REPORT", "SPAMC", "1.2"), sent)[3:]
    (((b'from', b''), (b'rcpt', b'a@example.org')), b'To: b\n')
    """
    body.seek(0)
    if not (request.is_in_exim_dialect and (envelope := _EXIM_ENVELOPE.match(body.read(MAX_ENVELOPE)))):
        return request._replace(body=body.getvalue())
    with body.getbuffer() as view:  # The message moves up in place, since a slice would be a second copy of it.
        size = len(view) - envelope.end()
        view[:size] = view[envelope.end() :]
    body.truncate(size)
    request = request._replace(body=body.getvalue())
    if request.protocol == "RSPAMC":
        return request
    sender, recipients = envelope.groups(b"")
    stated = [(b"rcpt", each) for each in recipients[:MAX_HEAD].split(b", ") if each]
    return request._replace(headers=((b"from", sender), *stated))
