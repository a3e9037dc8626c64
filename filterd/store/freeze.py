"""The switch that stops all learning. The script that applies a lesson reads it, so it holds at once and everywhere."""

import msgspec

from filterd.store import keys
from filterd.store.connection import Store


class Freeze(msgspec.Struct, frozen=True):
    author: str
    time: float


async def read_freeze(store: Store) -> Freeze | None:
    return await store.load(Freeze, "GET", keys.FROZEN)


async def write_freeze(store: Store, freeze: Freeze | None) -> None:
    await store.call(("SET", keys.FROZEN, msgspec.json.encode(freeze)) if freeze else ("DEL", keys.FROZEN))
