"""Where the one trainer that holds the lease builds a generation, and publishes it or a Gibbs pass.

Every write checks the lease, so a trainer that was thought dead cannot spoil its successor's work: it gets a
StoreError. A trainer that is killed leaves the current generation as it was.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from math import ceil
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from filterd.amounts import DAY
from filterd.errors import StoreError
from filterd.model.bayes import Increment
from filterd.sequences import batches
from filterd.store.connection import FORMAT, Store, script
from filterd.store.counts import Generation
from filterd.store.keys import ClassifierKeys, staged
from filterd.store.packing import pack_increment
from filterd.store.passes import PassReport

LEASE_MS = 10_000
PAUSE_MS = 3_000
ITEMS_A_CALL = 1000  # Lua's unpack fails past about 8,000 values.
WHOLE_COLUMN_FROM = 4000  # More slots cost more to send one by one than the column does.


class Staging:
    def __init__(self, store: Store, classifier: str) -> None:
        self._store = store
        self._classifier = classifier
        self._keys = ClassifierKeys(classifier)
        self._token = secrets.token_hex(8)
        self._layer_name = ""

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[None]:
        """Waits until no other trainer is at work on this classifier."""
        while not await self._store.call(("SET", self._keys.lease, self._token, "NX", "PX", LEASE_MS)):
            await asyncio.sleep(0.1)
        renewing = asyncio.create_task(self._keep_lease())
        try:
            yield
        finally:
            renewing.cancel()
            with suppress(StoreError):
                await self._leased("DEL", self._keys.lease, self._keys.pause)

    async def begin(self) -> None:
        await self._leased("UNLINK", self._keys.touched, staged(self._keys.increments), staged(self._keys.layer))

    async def take_touched(self) -> list[str]:
        """Some of the ids whose lessons changed since they were last taken. Read the lessons after this call."""
        ids = await self._store.call(("SRANDMEMBER", self._keys.touched, ITEMS_A_CALL))
        if ids:
            await self._leased("SREM", self._keys.touched, *ids)
        return [id.decode() for id in ids]

    async def put_column(self, label: int, counts: NDArray[np.uint32]) -> None:
        await self._leased("SET", staged(self._keys.counts(label)), counts.astype(">u4").tobytes())

    async def put_slots(self, label: int, slots: NDArray[np.uint32], counts: NDArray[np.uint32]) -> None:
        """Brings some slots of a staged column, and the mass at its end, up to date."""
        if len(slots) > WHOLE_COLUMN_FROM:
            await self.put_column(label, counts)
            return
        for some in batches([*slots.tolist(), len(counts) - 1], ITEMS_A_CALL):
            words = (word for slot in some for word in ("SET", "u32", f"#{slot}", int(counts[slot])))
            await self._leased("BITFIELD", staged(self._keys.counts(label)), *words)

    async def put_increments(self, increments: Mapping[str, Increment]) -> None:
        for some in batches(increments.items(), ITEMS_A_CALL):
            words = (word for id, increment in some for word in (id.encode(), pack_increment(increment)))
            await self._leased("HSET", staged(self._keys.increments), *words)

    async def drop_increments(self, ids: Sequence[str]) -> None:
        await self._leased("HDEL", staged(self._keys.increments), *ids)

    async def put_layer(self, packed: bytes) -> None:
        await self._leased("SET", staged(self._keys.layer), packed)
        self._layer_name = secrets.token_hex(8)

    async def pause_lessons(self) -> None:
        """Makes lessons wait for a moment, so that a steady flow of them cannot keep a refit from publishing."""
        await self._leased("SET", self._keys.pause, "", "PX", PAUSE_MS)

    async def publish(self, generation: Generation) -> bool:
        """False if a lesson was touched that has not been taken."""
        encoded = msgspec.json.encode(generation)
        return bool(await self._run("publish", generation.origin, encoded, FORMAT, self._layer_name))

    async def record_pass(self, report: PassReport, layer: bytes = b"", absorbed: bytes = b"", days: float = 1) -> None:
        """A finished pass publishes its layer, or that there is none. `absorbed` is kept for so many `days`."""
        name = secrets.token_hex(8) if layer else ""
        await self._run("absorb", msgspec.json.encode(report), name, layer, absorbed, ceil(days * DAY))

    async def _keep_lease(self) -> None:
        while True:
            await asyncio.sleep(LEASE_MS / 1000 / 5)
            with suppress(StoreError):  # If the lease runs out, the next write says so.
                await self._leased("PEXPIRE", self._keys.lease, LEASE_MS)

    async def _leased(self, *command: str | bytes | int) -> Any:
        return await self._run("leased", *command)

    async def _run(self, name: str, *arguments: str | bytes | int) -> Any:
        reply = await self._store.call(script(name, self._classifier, self._token, *arguments))
        if reply is None:
            raise StoreError(f"the trainer of {self._classifier} lost its lease, and published nothing")
        return reply[0]
