"""The dashboard's figures as a trainer last published them, in parts, and the bell that asks for fresh ones."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec

from filterd.amounts import HOUR
from filterd.store.connection import Store

_PARTS, _BELL = "filterd:overview", "filterd:overview:bell"

T = TypeVar("T")


class OverviewStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def publish(self, parts: Mapping[str, object]) -> None:
        pairs: list[str | bytes] = []
        for name, part in parts.items():
            pairs += name, msgspec.json.encode(part)
        await self._store.call_all([("HSET", _PARTS, *pairs), ("EXPIRE", _PARTS, HOUR)])

    async def part(self, name: str, kind: type[T]) -> T | None:
        stored = await self._store.call(("HGET", _PARTS, name))
        return msgspec.json.decode(stored, type=kind) if stored else None

    async def ring(self) -> None:
        await self._store.call_all([("ZADD", _BELL, 0, "ring"), ("EXPIRE", _BELL, 60)])

    async def hears_bell(self) -> bool:
        """Listens for a second. One trainer hears each ring."""
        return bool(await self._store.call(("BZPOPMIN", _BELL, 1)))
