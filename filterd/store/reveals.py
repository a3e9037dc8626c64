"""The record of the private mail that admins have opened."""

import msgspec

from filterd.amounts import DAY
from filterd.store import keys
from filterd.store.connection import Store

KEPT_FOR = 366 * DAY


class Reveal(msgspec.Struct, frozen=True):
    """`what` is a message's id, or the name of a page that shows many."""

    time: float
    author: str
    what: str


class Reveals:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def add(self, reveal: Reveal) -> None:
        add = "ZADD", keys.REVEALS, reveal.time, msgspec.json.encode(reveal)
        await self._store.call_all([add, ("ZREMRANGEBYSCORE", keys.REVEALS, "-inf", reveal.time - KEPT_FOR)], True)

    async def since(self, moment: float) -> list[Reveal]:
        """The latest first."""
        found = await self._store.call(("ZREVRANGEBYSCORE", keys.REVEALS, "+inf", moment))
        return [msgspec.json.decode(each, type=Reveal) for each in found]
