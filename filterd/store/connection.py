"""The connection to Redis. Every failure leaves here as a StoreError that names the store, without its password.

A command may be sent twice when a connection breaks, so every write in this package is safe to repeat.
"""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib.resources import files
from typing import Any

from redis.asyncio import Redis
from redis.asyncio.sentinel import MasterNotFoundError
from redis.exceptions import (
    AuthenticationError,
    BusyLoadingError,
    NoScriptError,
    OutOfMemoryError,
    ReadOnlyError,
    RedisError,
)

from filterd.addresses import without_password
from filterd.errors import StoreError
from filterd.store.dialling import FailoverPool, make_pool

FORMAT = 2
REPLICA_TIMEOUT = 2
SCAN_STEP = 1000

Command = Sequence[str | bytes | int | float]


def script(name: str, *arguments: str | bytes | int | float) -> Command:
    """The command that runs lua/NAME.lua, after the common.lua of each folder above it."""
    return ("EVAL", _source(name), 0, *arguments)


@cache
def _source(name: str) -> bytes:
    folder, _, _ = name.rpartition("/")
    parts = ["common", f"{folder}/common", name] if folder else ["common", name]
    return b"".join((files(__package__) / f"lua/{part}.lua").read_bytes() for part in parts)


def by_digest(command: Command) -> Command:
    """The same call of a script, for a Redis that has been sent its source."""
    return ("EVALSHA", _digest(command[1]), *command[2:])


@cache
def _digest(source: bytes) -> str:
    return hashlib.sha1(source, usedforsecurity=False).hexdigest()


class Store:
    def __init__(self, url: str, name: str = "") -> None:
        self.name = name or without_password(url)
        self._pool = make_pool(url)
        self._redis: Any = Redis(connection_pool=self._pool)
        self._redis.response_callbacks.clear()  # Replies stay as Redis sends them.

    async def call(self, command: Command) -> Any:
        async with self._plain_errors():
            if command[0] == "EVAL":
                with suppress(NoScriptError):
                    return await self._redis.execute_command(*by_digest(command))
            return await self._redis.execute_command(*command)

    async def read_together(self, *commands: Command) -> Any:
        """No write comes between them."""
        return await self.call(script("together", *(word for command in commands for word in (len(command), *command))))

    async def call_all(self, commands: Sequence[Command], durable: bool = False) -> list[Any]:
        """Under Sentinel a `durable` call, even an empty one, returns only once a replica has all that came before."""
        if not (durable and isinstance(self._pool, FailoverPool)):
            return await self._pipeline(commands)
        wait = ("WAIT", 1, REPLICA_TIMEOUT * 1000)
        *replies, _, replicas = await self._pipeline([*commands, script("replicate"), wait])
        if not replicas:
            await self._look_again()
            cause = f"no replica confirmed the change within {REPLICA_TIMEOUT} s, so a failover could lose it"
            raise StoreError(f"the store ({self.name}) is unavailable: {cause}; it is safe to repeat")
        return replies

    async def _pipeline(self, commands: Sequence[Command]) -> list[Any]:
        async with self._plain_errors():
            pipeline = self._redis.pipeline(transaction=False)
            for command in commands:
                pipeline.execute_command(*command)
            replies: list[Any] = await pipeline.execute(raise_on_error=False)
            # Raised here, since redis-py would quote the command, and with it mail.
            if failure := next((reply for reply in replies if isinstance(reply, RedisError)), None):
                raise failure
            return replies

    async def scan(self, key: str, command: str = "HSCAN") -> AsyncIterator[dict[str, bytes]]:
        """A hash or sorted set, a piece at a time. What changes meanwhile may be missed, and any may come twice."""
        cursor = b"0"
        while True:
            cursor, flat = await self.call((command, key, cursor, "COUNT", SCAN_STEP))
            yield fields(flat)
            if cursor == b"0":
                return

    async def keys(self, pattern: str) -> set[str]:
        cursor, found = b"0", set[str]()
        while True:
            cursor, some = await self.call(("SCAN", cursor, "MATCH", pattern, "COUNT", SCAN_STEP))
            found.update(map(bytes.decode, some))
            if cursor == b"0":
                return found

    async def fields_where(self, key: str, test: Callable[[bytes], bool]) -> set[str]:
        return {field async for piece in self.scan(key) for field, value in piece.items() if test(value)}

    async def rewrite_files(self) -> None:
        """What was deleted stays on disk until Redis writes its files afresh."""
        await self._wait_for_rewrites()
        if b"aof_enabled:1" in await self.call(("INFO", "persistence")):
            await self.call(("BGREWRITEAOF",))
            await self._wait_for_rewrites()
        if (await self.call(("CONFIG", "GET", "save")))[1]:
            await self.call(("BGSAVE",))
            await self._wait_for_rewrites()

    async def _wait_for_rewrites(self) -> None:
        while re.search(rb"(?:in_progress|scheduled):1", await self.call(("INFO", "persistence"))):
            await asyncio.sleep(0.05)

    async def close(self) -> None:
        await self._pool.aclose()

    async def _look_again(self) -> None:
        """The server may be the primary no longer. A new connection asks Sentinel, or DNS, which one is."""
        with suppress(RedisError, OSError):
            await self._pool.disconnect(inuse_connections=False)

    @asynccontextmanager
    async def _plain_errors(self) -> AsyncIterator[None]:
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        try:
            yield
        except OutOfMemoryError:
            raise StoreError(f"the store ({self.name}) is out of memory: raise Redis's maxmemory") from None
        except (RedisError, OSError) as error:
            if isinstance(error, ReadOnlyError):
                await self._look_again()
            raise StoreError(f"the store ({self.name}) is unavailable: {_cause(error)}") from None
        finally:
            # redis-py sends under asyncio.wait_for, which in Python 3.11 can swallow a cancellation.
            if task.cancelling() > cancellations:
                raise asyncio.CancelledError


def _cause(error: Exception) -> str:
    text = " ".join(str(error).split())
    if untrusted := re.search(r"certificate verify failed: ([^(]+)", text):
        return f"its certificate is not trusted: {untrusted[1].strip()}"
    if isinstance(error, MasterNotFoundError) and "Authentication" in text:
        return "the Sentinels refuse the login: check sentinel_password in store.url"
    if isinstance(error, MasterNotFoundError):
        return "no Sentinel names a primary: a failover is under way, or they are down or watch no such service"
    if isinstance(error, AuthenticationError):
        return "it refuses the login: check the password in store.url"
    if isinstance(error, BusyLoadingError):
        return "it is still loading its data"
    if isinstance(error, ReadOnlyError) or "master is now a slave" in text:
        return "it is a read-only replica, not the primary"
    return text.partition(", with args")[0][:200] or type(error).__name__  # Arguments may be a password, or mail.


def fields(flat: Sequence[bytes]) -> dict[str, bytes]:
    """
    >>> fields([b"ham", b"3", b"spam", b"1"])
    {'ham': b'3', 'spam': b'1'}
    """
    return dict(zip(map(bytes.decode, flat[::2]), flat[1::2], strict=True))
