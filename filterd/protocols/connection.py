"""One socket, to a client or to the next hop, which one task reads and writes.

A peer that keeps the task waiting for `idle_timeout` seconds raises TimeoutError, and writing to one that has gone
raises ConnectionResetError. A disconnect interrupts nothing else.

asyncio's streams do not show what is unread, which pipelining and STARTTLS must know. They also discard it when the
peer resets the connection, though it may be the reply that accepts a message.
"""

import asyncio
import math
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

MAX_UNREAD = 512 << 10
LINGER_SECONDS = 2.0
CLOSE_SECONDS = 1.0
TLS_SHUTDOWN_SECONDS = 5  # Longer, since under TLS `flush` cannot see what a slow reader has yet to take.


class Connection(asyncio.Protocol):
    """`deadline`, by the monotonic clock, replaces `idle_timeout` while it is set, so that no trickle lasts for ever.

    A door's client `is_busy` while a request is under way, which a drain lets finish.
    """

    transport: asyncio.Transport

    def __init__(self, idle_timeout: float = math.inf, is_encrypted: bool = False) -> None:
        self.idle_timeout = idle_timeout
        self.is_encrypted = is_encrypted
        self.deadline = 0.0
        self.is_busy = False
        self.has_ended = False
        self.unread = bytearray()
        self.protocol: asyncio.Protocol | None = None
        self._is_writable = True
        self._is_lost = False
        self._waiter: asyncio.Future[bool] | None = None

    @property
    def peer(self) -> Any:
        """The socket's peer name, or None if the peer left before it could be asked."""
        return self.transport.get_extra_info("peername")

    async def receive(self) -> bytes:
        """All that is unread. It is empty once the peer has closed its end."""
        if not self.unread:
            await self.wait_for_more()
        return self.take(len(self.unread))

    async def wait_for_more(self) -> bool:
        """Whether anything was added to `unread` before the peer closed its end."""
        size = len(self.unread)
        await self._wait_until(lambda: len(self.unread) > size or self.has_ended)
        return len(self.unread) > size

    def take(self, size: int) -> bytes:
        if len(self.unread) > MAX_UNREAD >= len(self.unread) - size:
            self.transport.resume_reading()
        data = bytes(memoryview(self.unread)[:size])
        del self.unread[:size]
        return data

    def write(self, data: bytes) -> None:
        if self.transport.is_closing():
            raise ConnectionResetError
        self.transport.write(data)

    async def send(self, data: bytes) -> None:
        self.write(data)
        await self._wait_until(lambda: self._is_writable)

    async def send_last(self, data: bytes, linger: float = LINGER_SECONDS) -> None:
        """Then reads on for a while: closing with input unread could destroy the reply (RFC 9112 section 9.6)."""
        self.deadline = 0
        self.write(data)
        await self.flush()
        if self.transport.can_write_eof() and not self.transport.is_closing():
            self.transport.write_eof()
        self.deadline = time.monotonic() + linger
        with suppress(TimeoutError):
            while await self.receive():
                pass

    async def flush(self) -> None:
        if not self._is_lost and self.transport.get_write_buffer_size():
            self.transport.set_write_buffer_limits(0)
            await self._wait_until(lambda: self._is_writable)

    async def close(self) -> None:
        """Returns with the descriptor closed, even if the peer reads nothing or ignores TLS's close_notify."""
        if not self.transport.is_closing():
            self.transport.close()
        self.deadline = time.monotonic() + (TLS_SHUTDOWN_SECONDS if self.is_encrypted else CLOSE_SECONDS)
        try:
            with suppress(TimeoutError):
                await self._wait_until(lambda: self._is_lost)
        finally:
            if not self._is_lost:
                self.transport.abort()

    async def start_tls(self, context: ssl.SSLContext, **options: Any) -> None:
        """What came in plaintext and is unread is dropped (RFC 3207 section 4.2)."""
        self.take(len(self.unread))
        self.is_encrypted = True
        try:
            secured = await asyncio.get_running_loop().start_tls(self.transport, self, context, **options)
        except BaseException:
            self.connection_lost(None)  # The loop closes the socket, but reports that to the TLS layer alone.
            raise
        if not secured:
            raise ConnectionResetError
        self.transport = secured

    async def hand_over(self, protocol: asyncio.Protocol) -> None:
        """Lets another protocol, such as uvicorn's, serve the socket with its own time limits, until it is closed."""
        if self._is_lost:
            return
        self.protocol = protocol
        protocol.connection_made(self.transport)
        if self.unread:
            protocol.data_received(self.take(len(self.unread)))
        if self.has_ended and not protocol.eof_received():
            self.transport.close()
        self.deadline = math.inf
        try:
            await self._wait_until(lambda: self._is_lost)
        finally:
            self.deadline = 0  # A caller that cancels this takes the socket back, with its time limit.

    async def _wait_until(self, condition: Callable[[], object]) -> None:
        """Each event on the socket restarts `idle_timeout`. A plain timer costs far less than `asyncio.timeout`."""
        loop = asyncio.get_running_loop()
        while not condition():
            seconds = self.deadline - time.monotonic() if self.deadline else self.idle_timeout
            if seconds <= 0:
                raise TimeoutError
            self._waiter = loop.create_future()
            timer = loop.call_later(seconds, self._wake, True) if seconds < math.inf else None
            try:
                if await self._waiter:
                    raise TimeoutError
            finally:
                if timer:
                    timer.cancel()

    def _wake(self, has_timed_out: bool = False) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(has_timed_out)

    # The event loop calls the rest.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if self.protocol:
            return self.protocol.data_received(data)
        self.unread += data
        if len(self.unread) > MAX_UNREAD:
            self.transport.pause_reading()
        return self._wake()

    def eof_received(self) -> bool:
        self.has_ended = True
        self._wake()
        stays_open = not self.protocol or bool(self.protocol.eof_received())
        return stays_open and not self.is_encrypted  # Only a plain connection can stay half open.

    def connection_lost(self, error: Exception | None) -> None:
        self.has_ended = self._is_lost = self._is_writable = True
        self._wake()
        if self.protocol:
            self.protocol.connection_lost(error)

    def pause_writing(self) -> None:
        self._is_writable = False
        if self.protocol:
            self.protocol.pause_writing()

    def resume_writing(self) -> None:
        self._is_writable = True
        self._wake()
        if self.protocol:
            self.protocol.resume_writing()
