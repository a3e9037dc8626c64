"""What waits for a person to look at it: a random sample of each verdict, and the most uncertain mail.

A message enters them as it enters the history, and leaves them with it.
"""

import hashlib
import struct
from collections import Counter
from collections.abc import Mapping, Sequence

import msgspec

from filterd.amounts import DAY
from filterd.config.schema import HistoryConfig
from filterd.store.connection import Store, Writes, fields
from filterd.store.keys import ClassifierKeys
from filterd.store.ledger import Lesson, decode_lesson
from filterd.store.verdicts import FirstVerdicts, PastVerdict


class Drawn(msgspec.Struct, frozen=True):
    """A verdict in the audit sample. `weight` is 1 over the chance that it had of being drawn."""

    time: float
    weight: float
    verdict: PastVerdict


class Audits:
    def __init__(self, store: Store, classifier: str) -> None:
        self._store = store
        self._classifier = classifier
        self._keys = ClassifierKeys(classifier)

    async def draw(self, writes: Writes, arrivals: Mapping[str, FirstVerdicts], config: HistoryConfig) -> None:
        """Samples each verdict at the rate that would have given `audit_size` yesterday, or today if that is busier."""
        days = list({int(first.time / DAY) - ago for first in arrivals.values() for ago in (0, 1)})
        volumes = Counter[tuple[int, str]]()
        stored = await self._store.call_all([("HGETALL", self._keys.volume(day)) for day in days])
        for day, flat in zip(days, stored, strict=True):
            volumes.update({(day, label): int(number) for label, number in fields(flat).items()})
        for id, first in arrivals.items():
            verdict, day = first.verdicts[self._classifier], int(first.time / DAY)
            if verdict.reason == "lesson":
                continue
            volumes[day, verdict.label] += 1
            writes.count(self._keys.volume(day), verdict.label, 1)
            writes.finish_with("EXPIRE", self._keys.volume(day), 2 * DAY)
            chance = min(1, config.audit_size / max(volumes[day, verdict.label], volumes[day - 1, verdict.label]))
            seed = struct.pack("<d", first.time) + (id + self._classifier).encode()
            if int.from_bytes(hashlib.sha1(seed, usedforsecurity=False).digest()[:4]) < chance * 2**32:
                writes.add("HSET", self._keys.audit, id, msgspec.json.encode(Drawn(first.time, 1 / chance, verdict)))

    def drop(self, writes: Writes, ids: Sequence[str]) -> None:
        writes.add("HDEL", self._keys.audit, *ids)
        writes.add("HDEL", self._keys.answers, *ids)

    async def sample(self) -> dict[str, Drawn]:
        return await self._store.read_hash(self._keys.audit, msgspec.json.Decoder(Drawn).decode)

    async def answers(self) -> dict[str, Lesson]:
        return await self._store.read_hash(self._keys.answers, decode_lesson)

    async def unanswered(self) -> set[str]:
        return (await self._store.read_hash(self._keys.audit, bool)).keys() - await self.answers()

    async def is_drawn(self, id: str) -> bool:
        return bool(await self._store.call(("HEXISTS", self._keys.audit, id)))

    async def set_answer(self, id: str, answer: Lesson | None) -> None:
        """An answer is ignored if its message has left the sample."""
        if answer:
            is_drawn = ("HEXISTS", self._keys.audit, id), [1]
            await self._store.transact([is_drawn], ("HSET", self._keys.answers, id, msgspec.json.encode(answer)))
        else:
            await self._store.call(("HDEL", self._keys.answers, id))

    async def most_uncertain(self) -> list[str]:
        """Messages without a lesson, by the entropy of their verdicts."""
        return [id.decode() for id in await self._store.call(("ZREVRANGE", self._keys.uncertain, 0, -1))]


async def awaiting_audit(store: Store, classifier: str, ids: Sequence[str]) -> set[str]:
    if not ids:
        return set()
    keys = ClassifierKeys(classifier)
    drawn, answers = await store.read_together(("HMGET", keys.audit, *ids), ("HMGET", keys.answers, *ids))
    return {id for id, is_drawn, answer in zip(ids, drawn, answers, strict=True) if is_drawn and not answer}
