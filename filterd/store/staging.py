"""Where the one trainer that holds the lease builds a generation, and publishes it or a Gibbs pass.

Every write checks the lease, so a trainer that was thought dead cannot spoil its successor's work: it gets a
StoreError. A trainer that is killed leaves the current generation as it was.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import compress
from math import ceil

import msgspec
import numpy as np
from numpy.typing import NDArray

from filterd.amounts import DAY
from filterd.errors import StoreError
from filterd.model.bayes import Increment
from filterd.sequences import batches
from filterd.store import keys
from filterd.store.connection import FORMAT, Check, Command, Store, Word
from filterd.store.counts import Generation
from filterd.store.keys import ClassifierKeys, staged
from filterd.store.packing import pack_increment
from filterd.store.passes import PassReport

LEASE_MS = 10_000
PAUSE_MS = 3_000
ITEMS_A_CALL = 1000  # Lua's unpack fails past about 8,000 values.
WHOLE_COLUMN_FROM = 4000  # Past so many slots, the whole column is cheaper to send.


class Staging:
    def __init__(self, store: Store, classifier: str) -> None:
        self._store = store
        self._classifier = classifier
        self._keys = ClassifierKeys(classifier)
        self._token = "no lease yet"
        self._layer_name = ""

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[None]:
        """Waits until no other trainer is at work on this classifier."""
        while not (token := await self._store.lock(self._keys.lease, LEASE_MS)):
            await asyncio.sleep(0.1)
        self._token = token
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
        """Makes the staged data the current generation. False if a lesson changed that `take_touched` has not given."""
        names, labels = self._keys, len(generation.recipe.labels)
        current = await self._store.load(Generation, "HGET", names.head, "generation") or generation
        replaced = [names.increments, names.layer, *map(names.counts, range(labels))]
        are_staged = await self._store.call_all([("EXISTS", staged(key)) for key in replaced])
        dropped = [*map(names.counts, range(labels, len(current.recipe.labels))), names.head, names.changes]
        await self._store.transact(
            [self._holds_lease(), (("HGET", names.head, "origin"), [current.origin]), (("EXISTS", names.touched), [0])],
            ("UNLINK", *replaced, *dropped, names.pause, *([] if self._layer_name else [names.absorbed])),
            *(("RENAME", staged(key), key) for key in compress(replaced, are_staged)),
            ("SET", keys.FORMAT, FORMAT),
            ("HSET", names.head, *generation.head_fields(), "layer", self._layer_name),
        )
        # The head tells whether it was published, since a transaction that is sent twice fails its checks.
        if await self._store.call(("HGET", names.head, "origin")) == generation.origin.encode():
            return True
        await self._all_leased()  # Raises if the cause was a lost lease.
        return False

    async def record_pass(self, report: PassReport, layer: bytes = b"", absorbed: bytes = b"", days: float = 1) -> None:
        """A finished pass publishes its layer, or that there is none. `absorbed` is kept for so many `days`."""
        names, encoded = self._keys, msgspec.json.encode(report)
        commands: list[Command] = [("HSET", names.last_pass, "report", encoded, "runner", self._token)]
        if layer or report.state == "finished":
            name = secrets.token_hex(8) if layer else ""
            commands += ("SET", names.layer, layer), ("HSET", names.head, "layer", name)
            if absorbed:
                commands.append(("SET", names.absorbed, absorbed, "EX", ceil(days * DAY)))
        elif report.state == "skipped":
            commands.append(("UNLINK", names.absorbed))
        await self._all_leased(*commands)

    async def _keep_lease(self) -> None:
        while True:
            await asyncio.sleep(LEASE_MS / 1000 / 5)
            with suppress(StoreError):  # If the lease runs out, the next write says so.
                await self._leased("PEXPIRE", self._keys.lease, LEASE_MS)

    def _holds_lease(self) -> Check:
        return ("GET", self._keys.lease), [self._token]

    async def _leased(self, *command: Word) -> None:
        await self._all_leased(command)

    async def _all_leased(self, *commands: Command) -> None:
        if await self._store.transact([self._holds_lease()], *commands) is None:
            raise StoreError(f"the trainer of {self._classifier} lost its lease, and published nothing")
