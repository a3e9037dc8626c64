"""Reads HTTP requests, without I/O. One that is broken or has too large a head raises BadRequestError."""

import io
from collections import deque
from urllib.parse import unquote

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, parse_url

MAX_HEAD = 64 << 10

Headers = list[tuple[bytes, bytes]]


class BadRequestError(Exception):
    """The connection can only be closed. The message never quotes the request."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class Incoming:
    """A request whose head has come. The headers' names are in lower case, and `body` grows until it `is_complete`."""

    def __init__(self, method: str, target: bytes, headers: Headers, keeps_alive: bool) -> None:
        url = parse_url(target)
        self.method = method
        self.path = unquote((url.path or b"/").decode("ascii"))
        self.query = url.query or b""
        self.headers = headers
        self.keeps_alive = keeps_alive
        self.body = io.BytesIO()  # It gives up its bytes without a copy, which would hold up other connections.
        self.is_complete = False


class RequestParser:
    r"""
    >>> parser = RequestParser()
    >>> parser.feed(b"POST /v1/learn/spam/h%61m?id=1 HTTP/1.1\r\nContent-Length: 5\r\n\r\nHel")
    >>> [request] = parser.requests
    >>> request.path, request.query, request.body.getvalue(), request.is_complete
    ('/v1/learn/spam/ham', b'id=1', b'Hel', False)
    """

    _latest: Incoming

    def __init__(self) -> None:
        self.requests: deque[Incoming] = deque()
        self._head_size = 0
        self._parser = HttpRequestParser(self)
        self._target = b""
        self._headers: Headers = []

    def feed(self, data: bytes) -> None:
        self._head_size += len(data)
        while True:
            try:
                self._parser.feed_data(data)
                break
            except HttpParserUpgrade as upgrade:
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
            except HttpParserError:
                raise BadRequestError(400, "the request is not HTTP/1.1") from None
        if self._head_size > MAX_HEAD:
            raise BadRequestError(431, f"the request's head is over {MAX_HEAD} bytes")

    def close(self) -> None:
        """The parser and its callbacks refer to each other, which would keep a body until the next collection."""
        del self._parser

    def _head_without_upgrade(self) -> bytes:
        """The parser takes the body for the new protocol's, so the request is read again (RFC 9110 section 7.8)."""
        request = self.requests.pop()
        fields = [b"%b: %b\r\n" % field for field in request.headers if field[0] != b"upgrade"]
        if len(fields) == len(request.headers):
            raise BadRequestError(400, "this is no proxy")
        self._parser = HttpRequestParser(self)
        return b"%b %b HTTP/1.1\r\n%b\r\n" % (request.method.encode(), self._target, b"".join(fields))

    # What follows is called by the parser.

    def on_message_begin(self) -> None:
        self._target, self._headers = b"", []

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        keeps_alive = self._parser.should_keep_alive() and self._parser.get_http_version() == "1.1"
        self._latest = Incoming(self._parser.get_method().decode(), self._target, self._headers, keeps_alive)
        self.requests.append(self._latest)
        self._headers, self._head_size = [], 0  # Trailers go to a list that nobody reads.

    def on_body(self, piece: bytes) -> None:
        self._latest.body.write(piece)
        self._head_size = 0

    def on_message_complete(self) -> None:
        self._latest.is_complete, self._head_size = True, 0
        del self._latest
