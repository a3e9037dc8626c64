"""What waits for a person to look at it: a random sample of each verdict, and the most uncertain mail.

The history's scripts draw both, and drop a message from them when it leaves the history.
"""

from collections.abc import Sequence

import msgspec

from filterd.store.connection import Store, script
from filterd.store.history import PastVerdict
from filterd.store.keys import ClassifierKeys
from filterd.store.ledger import Lesson


class Drawn(msgspec.Struct, frozen=True):
    """`weight` is 1 over the chance that it had of being drawn."""

    time: float
    weight: float
    verdict: PastVerdict


class Audits:
    def __init__(self, store: Store, classifier: str) -> None:
        self._store = store
        self._classifier = classifier
        self._keys = ClassifierKeys(classifier)

    async def sample(self) -> dict[str, Drawn]:
        decode = msgspec.json.Decoder(Drawn).decode
        return {id: decode(each) async for piece in self._store.scan(self._keys.audit) for id, each in piece.items()}

    async def answers(self) -> dict[str, Lesson]:
        decode = msgspec.json.Decoder(Lesson).decode
        return {id: decode(each) async for piece in self._store.scan(self._keys.answers) for id, each in piece.items()}

    async def unanswered(self) -> set[str]:
        drawn = {id async for piece in self._store.scan(self._keys.audit) for id in piece}
        return drawn - {id async for piece in self._store.scan(self._keys.answers) for id in piece}

    async def is_drawn(self, id: str) -> bool:
        return bool(await self._store.call(("HEXISTS", self._keys.audit, id)))

    async def set_answer(self, id: str, answer: Lesson | None) -> None:
        await self._store.call(script("answer", self._classifier, id, msgspec.json.encode(answer) if answer else b""))

    async def most_uncertain(self) -> list[str]:
        """Messages without a lesson, by the entropy of their verdicts."""
        return [id.decode() for id in await self._store.call(("ZREVRANGE", self._keys.uncertain, 0, -1))]


async def awaiting_audit(store: Store, classifier: str, ids: Sequence[str]) -> set[str]:
    if not ids:
        return set()
    keys = ClassifierKeys(classifier)
    drawn, answers = await store.read_together(("HMGET", keys.audit, *ids), ("HMGET", keys.answers, *ids))
    return {id for id, is_drawn, answer in zip(ids, drawn, answers, strict=True) if is_drawn and not answer}
