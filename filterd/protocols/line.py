"""One socket, which one task reads and writes. It does the work of asyncio's streams at a fraction of their cost.

A peer that keeps the task waiting for `patience` seconds raises TimeoutError, and writing to one that has gone raises
ConnectionResetError. A disconnect interrupts nothing else.
"""

import asyncio
import math
import ssl
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

MAX_UNREAD = 512 << 10


class Line(asyncio.Protocol):
    """While `deadline` is set, by the monotonic clock, it ends every wait, so that nothing trickles in for ever."""

    transport: asyncio.Transport

    def __init__(self, patience: float = math.inf, is_encrypted: bool = False) -> None:
        self.patience = patience
        self.deadline = 0.0
        self.is_encrypted = is_encrypted
        self.has_ended = False
        self.unread = 0
        self._pieces: deque[bytes] = deque()
        self._is_writable = True
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._due = self._timer_due = math.inf

    @property
    def peer(self) -> Any:
        """The socket's peer name, or None if the peer left before it could be asked."""
        return self.transport.get_extra_info("peername")

    async def receive(self) -> bytes:
        """Empty once the peer has closed its end."""
        while not self._pieces:
            if self.has_ended:
                return b""
            await self._change()
        data = self._pieces.popleft()
        if self.unread > MAX_UNREAD >= self.unread - len(data):
            self.transport.resume_reading()
        self.unread -= len(data)
        return data

    def write(self, data: bytes) -> None:
        if self.transport.is_closing():
            raise ConnectionResetError
        self.transport.write(data)

    async def send(self, data: bytes) -> None:
        self.write(data)
        if not self._is_writable:
            await self.wait_for_room()

    async def wait_for_room(self, unless: Callable[[], object] = bool) -> None:
        while not (self._is_writable or unless()):
            await self._change()

    async def linger(self, seconds: float) -> None:
        """Closing with input unread resets the connection, which can destroy our last words (RFC 9112 section 9.6)."""
        await self.flush()
        if self.transport.can_write_eof() and not self.transport.is_closing():
            self.transport.write_eof()
        self.deadline = time.monotonic() + seconds
        with suppress(TimeoutError):
            while await self.receive():
                pass

    async def flush(self) -> None:
        if self.transport.get_write_buffer_size():
            self.transport.set_write_buffer_limits(0)
            await self.wait_for_room()

    def close(self) -> None:
        """What was not flushed is dropped, since a peer that does not read would keep it in memory for ever."""
        self._stop_timer()
        if not self.transport.is_closing() and self.transport.get_write_buffer_size():
            self.transport.abort()
        self.transport.close()

    async def start_tls(self, context: ssl.SSLContext, **options: Any) -> None:
        """What came in plaintext and is unread is dropped (RFC 3207 section 4.2)."""
        self._pieces.clear()
        self.unread, self.is_encrypted = 0, True
        secured = await self._loop.start_tls(self.transport, self, context, **options)
        if not secured:
            raise ConnectionResetError
        self.transport = secured

    def _change(self) -> asyncio.Future[None]:
        """One timer that looks at the clock costs less than a new timer for each wait."""
        now = time.monotonic()
        self._due = self.deadline or now + self.patience
        if self._due <= now:
            raise TimeoutError
        if self._due < self._timer_due:
            self._start_timer()
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _start_timer(self) -> None:
        self._stop_timer()
        self._timer, self._timer_due = self._loop.call_later(self._due - time.monotonic(), self._on_timer), self._due

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_due = None, math.inf

    def _on_timer(self) -> None:
        self._stop_timer()
        if not self._waiter or self._waiter.done():
            return
        if self._due > time.monotonic():
            self._start_timer()
        else:
            self._waiter.set_exception(TimeoutError())
            self._waiter = None  # The traceback leads back here, and that cycle would keep a half-read message.

    # What follows is called by the event loop.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._pieces.append(data)
        self.unread += len(data)
        if self.unread > MAX_UNREAD:
            self.transport.pause_reading()
        self._wake()

    def eof_received(self) -> bool:
        self.has_ended = True
        self._wake()
        return not self.is_encrypted  # Only a plain connection can stay half open.

    def connection_lost(self, error: Exception | None) -> None:
        self.has_ended = self._is_writable = True
        self._wake()

    def pause_writing(self) -> None:
        self._is_writable = False

    def resume_writing(self) -> None:
        self._is_writable = True
        self._wake()
