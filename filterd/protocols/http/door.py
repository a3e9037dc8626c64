"""The HTTP/1.1 door: one request after another on each connection, within limits on time and size.

A request that is broken or stalls gets its 4xx, and ends the connection. So does one that is answered before its body
has come.
"""

import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import Any

from filterd.config.doors import HttpConfig
from filterd.protocols.admission import Refusal
from filterd.protocols.door import Client, Door
from filterd.protocols.http.exchange import Reply, Request, error_reply
from filterd.protocols.http.requests import BadRequestError, RequestParser
from filterd.protocols.tls import server_context

TOO_MANY_CONNECTIONS = error_reply(503, "too many connections: try again later")


class HttpDoor(Door):
    def __init__(
        self,
        answer: Callable[[Request], Awaitable[Reply]],
        config: HttpConfig,
        count_refusal: Callable[[Refusal], None],
    ) -> None:
        super().__init__("http", config, count_refusal, server_context("http", config))
        self._answer = answer

    def admits(self, peer: Any) -> bool:
        """Anyone may show a token. Only the calls that need none go by `allow`."""
        return True

    async def turn_away(self, client: Client, reason: Refusal) -> None:
        await client.send_last(TOO_MANY_CONNECTIONS.encode(is_last=True), linger=client.patience)

    async def converse(self, client: Client) -> None:
        with closing(RequestParser()) as parser:
            try:
                while await _next_head(client, parser) and await self._serve(client, parser):
                    pass
            except BadRequestError as error:
                await _send_last(client, error_reply(error.status, error).encode(is_last=True))

    async def _serve(self, client: Client, parser: RequestParser) -> bool:
        """Says whether the connection may carry another request."""
        incoming = parser.requests.popleft()
        reply = await self._answer(Request(incoming, client, parser))
        goes_on = incoming.is_complete and incoming.keeps_alive and self.is_accepting
        data = reply.encode(is_last=not goes_on, with_body=incoming.method != "HEAD")
        await (client.send(data) if incoming.is_complete else _send_last(client, data))
        return goes_on and not self.is_draining  # A drain may have begun while a slow client was reading.


async def _next_head(client: Client, parser: RequestParser) -> bool:
    """False if the client leaves, or stays silent, between requests."""
    client.is_busy = False
    while not parser.requests:
        try:
            if not (data := await client.receive()):
                return False
        except TimeoutError:
            if client.is_busy:
                raise BadRequestError(408, "the request stalled") from None
            return False
        client.is_busy, client.deadline = True, client.deadline or time.monotonic() + client.patience
        parser.feed(data)
    client.is_busy, client.deadline = True, 0
    return True


async def _send_last(client: Client, data: bytes) -> None:
    """A simple client reads nothing until it has sent everything."""
    client.is_busy = False
    await client.send_last(data, linger=client.patience)
