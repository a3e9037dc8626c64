"""The pool: the excerpts of recent mail, labelled or not, each id once. The history writes it and keeps it bounded."""

import time
from collections.abc import Sequence

import msgspec

from filterd.store import keys
from filterd.store.connection import Store

DRIFT_LIFETIME = 3600  # The figure expires, so that it is not shown as current once no trainer refreshes it.


class Drift(msgspec.Struct, frozen=True):
    """The KL divergence of today's words from the usual ones, and the number of today's messages that were read."""

    bits: float
    samples: int


class PoolStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def size(self) -> int:
        return int(await self._store.call(("HLEN", keys.RECENT_EXCERPTS)))

    async def arrivals(self) -> dict[str, float]:
        return await self._store.read_hash(keys.RECENT_ORDER, float, "ZSCAN")

    async def bytes_and_age(self) -> tuple[int, float]:
        """The pool's size in bytes, and the age of its oldest message in seconds."""
        size, oldest = await self._store.read_together(
            ("HGET", keys.BYTES, keys.RECENT_EXCERPTS), ("ZRANGE", keys.RECENT_ORDER, 0, 0, "WITHSCORES")
        )
        return int(size or 0), time.time() - float(oldest[1]) if oldest else 0

    async def latest(self, limit: int, before: float) -> list[str]:
        """Ids, the latest first."""
        ids = await self._store.call(("ZREVRANGEBYSCORE", keys.RECENT_ORDER, before, "-inf", "LIMIT", 0, limit))
        return [id.decode() for id in ids]

    async def packed_excerpts(self, ids: Sequence[str]) -> dict[str, bytes]:
        """A message that has left the pool is left out."""
        return await self._store.read_fields(keys.RECENT_EXCERPTS, ids)

    async def drift(self) -> Drift | None:
        return await self._store.load(Drift, "GET", keys.DRIFT)

    async def set_drift(self, drift: Drift | None) -> None:
        value = msgspec.json.encode(drift)
        await self._store.call(("SET", keys.DRIFT, value, "EX", DRIFT_LIFETIME) if drift else ("DEL", keys.DRIFT))
