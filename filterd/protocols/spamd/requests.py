"""Reads a spamd request, without I/O: a line such as `CHECK SPAMC/1.5`, headers, a blank line and the message.

Exim's `variant=rspamd` has the same shape, with `RSPAMC` for `SPAMC`. A broken request raises InvalidInputError, and
one past a limit TooLargeError, as soon as that shows. Neither quotes the request.
"""

import io
import re
from collections.abc import Generator
from typing import NamedTuple

from filterd.errors import InvalidInputError
from filterd.protocols.compression import check_size

MAX_HEAD = 256 << 10  # Exim names each recipient in a header.
WITHOUT_MESSAGE = ("PING", "SKIP")
COMMANDS = (*WITHOUT_MESSAGE, "CHECK", "SYMBOLS", "REPORT", "REPORT_IFSPAM", "PROCESS", "HEADERS", "TELL")

_REQUEST_LINE = re.compile(rb"([A-Z_]+) (R?SPAMC)/(\d\.\d)")
_HEADER = re.compile(rb"([!-9;-~]+):(.*)")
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
        self._buffer = bytearray()
        self._position = 0
        self._has_ended = False
        self._steps = self._request()

    def feed(self, data: bytes) -> Request | None:
        """None until the request is whole. Empty `data` says that the client has closed its end."""
        self._buffer += data
        self._has_ended = not data
        try:
            next(self._steps)
        except StopIteration as done:
            request: Request = done.value
            self._buffer.clear()
            return request
        if self._has_ended:
            raise InvalidInputError("the request was cut short")
        return None

    def abandon(self) -> None:
        """The parser and its unfinished steps refer to each other, which would keep a body until a collection."""
        self._steps.close()

    def _request(self) -> Generator[None, None, Request]:
        request = _read_request_line((yield from self._line()))
        if request.command in WITHOUT_MESSAGE:
            return request
        headers = []
        while line := (yield from self._line()):
            if not (header := _HEADER.fullmatch(line)):
                raise InvalidInputError("a header is not `Name: value`")
            headers.append((header[1].lower(), header[2].strip()))
        request = request._replace(headers=tuple(headers))
        return request._replace(body=(yield from self._body(request.header(b"content-length"))))

    def _line(self) -> Generator[None, None, bytes]:
        searched = self._position
        while (end := self._buffer.find(b"\n", searched, MAX_HEAD)) < 0:
            if (searched := len(self._buffer)) >= MAX_HEAD:
                raise InvalidInputError(f"the request's head is over {MAX_HEAD} bytes")
            yield
        start, self._position = self._position, end + 1
        return bytes(self._buffer[start:end]).removesuffix(b"\r")

    def _body(self, length: str) -> Generator[None, None, bytes]:
        """Without a length, the message ends where the client closes its end."""
        if length and not _LENGTH.fullmatch(length):
            raise InvalidInputError("Content-length is not a number")
        del self._buffer[: self._position]
        body = io.BytesIO()  # It gives up its bytes without a copy, which would hold up other connections.
        while True:
            body.write(self._buffer)
            self._buffer.clear()
            check_size(size := int(length or body.tell()), self._max_size)
            if (body.tell() >= size) if length else self._has_ended:
                body.truncate(size)
                return body.getvalue()
            yield


def _read_request_line(line: bytes) -> Request:
    if not (match := _REQUEST_LINE.fullmatch(line)):
        raise InvalidInputError("this port speaks spamd's protocol, as in `CHECK SPAMC/1.5`")
    request = Request(match[1].decode(), match[2].decode(), match[3].decode())
    known = COMMANDS if request.protocol == "SPAMC" else ("CHECK",)
    if request.command not in known:
        raise InvalidInputError(f"unknown command; the commands are {', '.join(known)}")
    return request
