"""Has an ASGI application, which the dashboard is, answer a request. Its reply is gathered whole."""

from collections.abc import Awaitable, Callable
from typing import Any

from filterd.protocols.http.exchange import Reply, Request

App = Callable[[Any, Any, Any], Awaitable[None]]

_WRITTEN_BY_REPLY = (b"content-type", b"content-length", b"x-content-type-options")


async def ask(app: App, request: Request) -> Reply:
    events: list[dict[str, Any]] = []

    async def receive() -> dict[str, Any]:
        piece = await request.next_piece()
        return {"type": "http.request", "body": piece, "more_body": bool(piece)}

    async def send(event: dict[str, Any]) -> None:
        events.append(event)

    await app(_scope(request), receive, send)
    start, *pieces = events
    content_type = dict(start["headers"]).get(b"content-type", b"text/plain").decode()
    headers = tuple(header for header in start["headers"] if header[0] not in _WRITTEN_BY_REPLY)
    return Reply(start["status"], b"".join(piece["body"] for piece in pieces), content_type, headers)


def _scope(request: Request) -> dict[str, Any]:
    return {
        "type": "http",
        "method": request.method,
        "scheme": "https" if request.client.is_encrypted else "http",
        "path": request.incoming.path,
        "query_string": request.incoming.query,
        "headers": request.incoming.headers,
    }
