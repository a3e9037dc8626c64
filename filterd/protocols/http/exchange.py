"""A request as a call reads it, and its reply. A web framework would cost a third as much again as scoring does."""

from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qs

import msgspec

from filterd.errors import (
    FilterdError,
    ForbiddenError,
    FrozenError,
    InvalidInputError,
    NotFoundError,
    RateLimitError,
    StoreError,
    TooLargeError,
)
from filterd.protocols.compression import check_size
from filterd.protocols.http.requests import BadRequestError, Incoming, RequestParser
from filterd.protocols.line import Line

STATUS_OF = {
    InvalidInputError: 400,
    ForbiddenError: 403,
    NotFoundError: 404,
    TooLargeError: 413,
    FrozenError: 423,
    RateLimitError: 429,
    StoreError: 503,
}
_STATUS_LINES = {each.value: f"HTTP/1.1 {each.value} {each.phrase}".encode() for each in HTTPStatus}
_WIRE_FORM = b"%b\r\ncontent-type: %b\r\ncontent-length: %d\r\nx-content-type-options: nosniff\r\n%b\r\n%b"


class Reply(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"
    headers: tuple[tuple[bytes, bytes], ...] = ()

    def encode(self, is_last: bool = False, with_body: bool = True) -> bytes:
        fields = b"connection: close\r\n" * is_last
        for name, value in self.headers:
            assert b"\r" not in value and b"\n" not in value
            fields += b"%b: %b\r\n" % (name, value)
        status, content_type = _STATUS_LINES[self.status], self.content_type.encode()
        return _WIRE_FORM % (status, content_type, len(self.body), fields, self.body if with_body else b"")


def json_reply(content: object, status: int = 200, *headers: tuple[bytes, bytes]) -> Reply:
    return Reply(status, msgspec.json.encode(content), headers=headers)


def error_reply(status: int, cause: object, *headers: tuple[bytes, bytes]) -> Reply:
    return json_reply({"error": str(cause)}, status, *headers)


def refusal(error: FilterdError) -> Reply:
    status = next(status for kind, status in STATUS_OF.items() if isinstance(error, kind))
    headers = [(b"retry-after", b"%d" % error.wait)] if isinstance(error, RateLimitError) else []
    return error_reply(status, error, *headers)


class Request:
    """Its body is read only when a call asks for it, and so after the caller is known."""

    def __init__(self, incoming: Incoming, client: Line, parser: RequestParser) -> None:
        self.incoming = incoming
        self.client = client
        self.method = incoming.method
        self.headers = dict(incoming.headers)
        self._parser = parser

    def query(self, *known: str) -> dict[str, str]:
        """A misspelt or repeated parameter is refused: ignored, it would quietly do something else."""
        if not self.incoming.query:
            return {}
        given = parse_qs(self.incoming.query.decode(errors="replace"), keep_blank_values=True)
        if unknown := sorted(given.keys() - known):
            raise InvalidInputError(
                f"unknown parameter {unknown[0][:80]!r}; this call takes {', '.join(known) or 'none'}"
            )
        if repeated := [name for name, values in given.items() if len(values) > 1]:
            raise InvalidInputError(f"the parameter {repeated[0]!r} is given more than once")
        return {name: value for name, [value] in given.items()}

    async def body(self, max_size: int) -> bytes:
        if self.headers.get(b"content-type", b"").lower().startswith(b"multipart/form-data"):
            raise InvalidInputError("send the message as the body itself (curl --data-binary), not as a form")
        body, announced = self.incoming.body, int(self.headers.get(b"content-length", 0))
        while True:
            check_size(announced or body.tell(), max_size)
            if self.incoming.is_complete:
                return body.getvalue()
            await self._read_more()

    async def next_piece(self) -> bytes:
        """Empty at the end of the body."""
        body = self.incoming.body
        while not (body.tell() or self.incoming.is_complete):
            await self._read_more()
        piece = body.getvalue()
        body.truncate(body.seek(0))
        return piece

    async def _read_more(self) -> None:
        if self.headers.pop(b"expect", b"").lower() == b"100-continue":
            self.client.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            data = await self.client.receive()
        except TimeoutError:
            raise BadRequestError(408, "the request stalled") from None
        if not data:
            raise BadRequestError(400, "the request was cut short")
        self._parser.feed(data)
