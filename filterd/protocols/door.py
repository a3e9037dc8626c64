"""What every door shares: who may come in and how many at once, a task for each connection, and draining.

A client that is turned away is logged and counted. A fault in one connection is logged and ends that connection alone.
"""

import asyncio
import logging
import socket
import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine
from typing import Any

from filterd.config.doors import DoorConfig
from filterd.errors import describe
from filterd.protocols.admission import AllowList, Refusal, client_name
from filterd.protocols.line import Line

LINGER = 2
GRACE_SECONDS = 0.5
TLS_FAREWELL_SECONDS = 5  # An idle client never answers our close_notify.

log = logging.getLogger(__name__)


class Client(Line):
    """While `is_busy` a request is under way, which a drain lets finish."""

    task: asyncio.Task[None]

    def __init__(self, attend: Callable[["Client"], Coroutine[Any, Any, None]], patience: float, tls: bool) -> None:
        super().__init__(patience, tls)
        self.is_busy = False
        self._attend = attend

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.task = self._loop.create_task(self._attend(self))

    async def send_last(self, data: bytes, linger: float = LINGER) -> None:
        self.deadline = 0
        self.write(data)
        await self.linger(linger)


class Door(ABC):
    """With `tls`, every connection begins with a handshake. It `is_draining` a grace after it stops accepting."""

    _server: asyncio.Server

    def __init__(
        self, name: str, config: DoorConfig, count_refusal: Callable[[Refusal], None], tls: ssl.SSLContext | None = None
    ) -> None:
        self.name = name
        self.is_accepting = True
        self.is_draining = False
        self._limits = config
        self._allow_list = AllowList(config)
        self._count = count_refusal
        self._implicit_tls = tls
        self._clients: set[Client] = set()
        self._arriving = 0  # One whose handshake fails stays counted, which only makes a drain wait out its grace.

    @abstractmethod
    async def converse(self, client: Client) -> None:
        """Serves one connection. It should return after a request, once `is_draining`."""

    @abstractmethod
    async def turn_away(self, client: Client, reason: Refusal) -> None:
        """Says so in the protocol's own way."""

    def admits(self, peer: Any) -> bool:
        return peer in self._allow_list

    async def start(self, listener: socket.socket) -> None:
        """Serves on a bound socket, which other workers may share. The door closes it when it drains."""
        tls, patience = self._implicit_tls, self._limits.idle_timeout
        self._server = await asyncio.get_running_loop().create_server(
            self._new_client,
            sock=listener,
            backlog=socket.SOMAXCONN,
            ssl=tls,
            ssl_handshake_timeout=patience if tls else None,
            ssl_shutdown_timeout=TLS_FAREWELL_SECONDS if tls else None,
        )

    async def drain(self, timeout: float) -> None:
        """Stops accepting, sends idle clients away, and gives requests under way `timeout` seconds to finish."""
        self.is_accepting = False
        self._server.close()
        await self._give_grace(min(GRACE_SECONDS, timeout))
        self.is_draining = True
        for client in self._clients:
            if not (client.is_busy or client.unread):
                client.task.cancel()
        await self._wait_for_clients(timeout)
        for client in self._clients:
            client.task.cancel()
        await self._wait_for_clients(None)

    async def _give_grace(self, seconds: float) -> None:
        """A client that has just connected, or just had a reply, looks idle while its next words are on their way."""
        end = time.monotonic() + seconds
        while (self._arriving or self._clients) and time.monotonic() < end:
            await asyncio.sleep(0.01)

    async def _wait_for_clients(self, timeout: float | None) -> None:
        if self._clients:
            await asyncio.wait([client.task for client in self._clients], timeout=timeout)

    def _new_client(self) -> Client:
        self._arriving += 1
        return Client(self._attend, self._limits.idle_timeout, self._implicit_tls is not None)

    async def _attend(self, client: Client) -> None:
        self._arriving -= 1
        try:
            if reason := self._refusal(client.peer):
                self._count(reason)
                await self.turn_away(client, reason)
            else:
                self._clients.add(client)
                await self.converse(client)
                await client.flush()
        except OSError:
            pass
        except Exception as fault:
            log.error("a connection ended after %s", describe(fault))
        finally:
            self._clients.discard(client)
            client.close()

    def _refusal(self, peer: Any) -> Refusal | None:
        if peer is None:
            raise ConnectionResetError
        if not self.admits(peer):
            log.warning("turned away %s: it is not in %s.allow", client_name(peer), self.name)
            return "not_allowed"
        if len(self._clients) >= self._limits.max_connections:
            log.warning("turned away %s: %d %s connections are open", client_name(peer), len(self._clients), self.name)
            return "too_many_connections"
        return None
