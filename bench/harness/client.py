"""An HTTP client for loopback that sends a request in one write, and keeps its connection if the server does."""

import socket
from typing import NamedTuple

from httptools import HttpParserError, HttpResponseParser

TIMEOUT = 60


class Reply(NamedTuple):
    status: int
    body: bytes


class _Response:
    def __init__(self) -> None:
        self.parser = HttpResponseParser(self)
        self.body = b""
        self.complete = self.keep_alive = False

    def feed(self, data: bytes) -> None:
        try:
            self.parser.feed_data(data)
        except HttpParserError:
            if not self.complete:  # rspamd sends a body after a 204, which may have none.
                raise

    def on_body(self, piece: bytes) -> None:
        self.body += piece

    def on_message_complete(self) -> None:
        self.complete, self.keep_alive = True, self.parser.should_keep_alive()


class Client:
    def __init__(self, port: int, token: str = "") -> None:
        self._port = port
        self._headers = "Host: 127.0.0.1\r\n" + (f"Authorization: Bearer {token}\r\n" if token else "")
        self._socket: socket.socket | None = None

    def request(self, method: str, path: str, body: bytes = b"", headers: str = "") -> Reply:
        """Each line of `headers` ends in CRLF."""
        self._socket = self._socket or socket.create_connection(("127.0.0.1", self._port), TIMEOUT)
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}{headers}Content-Length: {len(body)}\r\n\r\n"
        self._socket.sendall(head.encode() + body)
        response = _Response()
        while not response.complete:
            if not (data := self._socket.recv(1 << 16)):
                raise ConnectionResetError(f"the server hung up on {method} {path}")
            response.feed(data)
        if not response.keep_alive:
            self.close()
        return Reply(response.parser.get_status_code(), response.body)

    def post(self, path: str, body: bytes, headers: str = "") -> bytes:
        """Raises unless the answer is a 2xx."""
        reply = self.request("POST", path, body, headers)
        if reply.status // 100 != 2:
            raise RuntimeError(f"POST {path} got {reply.status}: {reply.body!r}")
        return reply.body

    def close(self) -> None:
        """The next request connects again. Close before a pause, since servers drop idle connections."""
        if self._socket:
            self._socket.close()
        self._socket = None
