"""The dashboard's figures as a trainer last published them, in parts, and requests for fresh ones."""

import secrets
from collections.abc import Mapping
from typing import TypeVar

import msgspec

from filterd.amounts import HOUR
from filterd.store import keys
from filterd.store.connection import Store

REQUEST_LIFETIME = 60

T = TypeVar("T")


class OverviewStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def publish(self, parts: Mapping[str, object]) -> None:
        pairs = (word for name, part in parts.items() for word in (name.encode(), msgspec.json.encode(part)))
        await self._store.call_all([("HSET", keys.OVERVIEW, *pairs), ("EXPIRE", keys.OVERVIEW, HOUR)])

    async def part(self, name: str, kind: type[T]) -> T | None:
        return await self._store.load(kind, "HGET", keys.OVERVIEW, name)

    async def request_refresh(self) -> None:
        """Asks a trainer for fresh figures."""
        key = keys.OVERVIEW_REQUESTS
        await self._store.call_all([("RPUSH", key, secrets.token_hex(8)), ("EXPIRE", key, REQUEST_LIFETIME)])

    async def wait_for_request(self) -> bool:
        """Waits up to a second for a request. Only one trainer gets each."""
        key = keys.OVERVIEW_REQUESTS
        # Moving it onto its own list waits as a pop does, but leaves the request there if the reply is lost.
        if not (request := await self._store.call(("BRPOPLPUSH", key, key, 1))):
            return False
        is_ours = await self._store.lock(keys.OVERVIEW_CLAIM + request.decode(), REQUEST_LIFETIME * 1000)
        await self._store.call(("DEL", key))
        return bool(is_ours)
