"""The ledger: a classifier's lessons, and the one way to change them, which keeps the counts their sum."""

import secrets
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from filterd.amounts import counted
from filterd.errors import FrozenError, RateLimitError
from filterd.model.bayes import Increment
from filterd.sequences import batches
from filterd.store.connection import SCAN_STEP, Command, Store, by_digest, fields, script
from filterd.store.keys import ClassifierKeys, rate
from filterd.store.packing import pack_increment, pack_slots

NO_SLOTS: NDArray[np.uint32] = np.empty(0, np.uint32)

Rank = Literal["report", "bulk", "ruling"]


class Lesson(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A ruling is an admin's word on that one message. `replaced` holds the lessons that gave way to it."""

    label: str
    author: str
    time: float
    rank: Rank = "bulk"
    replaced: tuple["Lesson", ...] = ()


class Entry(NamedTuple):
    lesson: Lesson
    packed_excerpt: bytes
    stored_as: bytes
    is_counted: bool


class TaughtExcerpt(NamedTuple):
    lesson: Lesson
    packed_excerpt: bytes


class Edit(NamedTuple):
    """Replaces `before` with `lesson`; None stands for no lesson. Without an increment, it waits for a refit.

    It `contradicts` the model if that had all but ruled its label out.
    """

    id: str
    before: Entry | None
    before_slots: NDArray[np.uint32]
    lesson: Lesson | None = None
    packed_excerpt: bytes = b""
    increment: Increment | None = None
    slots: NDArray[np.uint32] = NO_SLOTS
    contradicts: bool = False


class Gate(NamedTuple):
    """What teaching must pass, and upkeep need not: the freeze, and the author's hourly limit, unless that is 0."""

    author: str
    limit: int


_decode_lesson = msgspec.json.Decoder(Lesson).decode


class Ledger:
    def __init__(self, store: Store, classifier: str) -> None:
        self._store = store
        self._classifier = classifier
        self._keys = ClassifierKeys(classifier)

    @staticmethod
    async def classifiers(store: Store) -> set[str]:
        """Those that have lessons in the store, whatever the configuration lists."""
        return {key.split(":")[2] for key in await store.keys(ClassifierKeys("*").lessons)}

    async def entries(self, ids: Sequence[str]) -> list[Entry | None]:
        hashes = self._keys.lessons, self._keys.excerpts, self._keys.increments
        columns = await self._store.read_together(*(("HMGET", key, *ids) for key in hashes))
        return [
            Entry(_decode_lesson(lesson), excerpt, lesson, bool(increment)) if lesson else None
            for lesson, excerpt, increment in zip(*columns, strict=True)
        ]

    async def lessons(self) -> dict[str, Lesson]:
        return {
            id: _decode_lesson(lesson)
            async for piece in self._store.scan(self._keys.lessons)
            for id, lesson in piece.items()
        }

    async def ids(self) -> set[str]:
        return {id async for piece in self._store.scan(self._keys.lessons) for id in piece}

    async def taught_excerpts(
        self, labels: Collection[str], ids: Iterable[str] | None = None
    ) -> dict[str, TaughtExcerpt]:
        """The lessons that have one of those labels: all of them, or those among `ids`."""
        found = {}
        for some in batches(await self.ids() if ids is None else ids, SCAN_STEP):
            for id, entry in zip(some, await self.entries(some), strict=True):
                if entry and entry.lesson.label in labels:
                    found[id] = TaughtExcerpt(entry.lesson, entry.packed_excerpt)
        return found

    async def sizes(self) -> dict[str, int]:
        """The number of lessons for each label that has any."""
        flat = await self._store.call(("HGETALL", self._keys.sizes))
        return {label: int(size) for label, size in fields(flat).items()}

    async def authors(self) -> dict[str, int]:
        """The number of each author's lessons that stand."""
        return {
            name: int(number) async for piece in self._store.scan(self._keys.authors) for name, number in piece.items()
        }

    async def latest_ids(self, author: str | None, skip: int, limit: int) -> list[str]:
        if author is None:
            found = await self._store.call(("ZREVRANGE", self._keys.by_time, skip, skip + limit - 1))
        else:
            name = author.strip().encode(errors="replace").lower()
            start = b"[%b" % name if name.endswith(b":") else b"[%b\1" % name  # `spamd:` is all of spamd's users.
            found = await self._store.call(
                ("ZREVRANGEBYLEX", self._keys.by_author, start + b"\xff", start, "LIMIT", skip, limit)
            )
        return [member[-32:].decode() for member in found]

    async def renamed(self) -> dict[str, str]:
        flat = await self._store.call(("HGETALL", self._keys.renamed))
        return {old: new.decode() for old, new in fields(flat).items()}

    async def note_renamed(self, old: str, new: str) -> None:
        earlier = [first for first, then in (await self.renamed()).items() if then == old]
        pairs = [word for label in (*earlier, old) for word in (label, new)]
        await self._store.call_all([("HSET", self._keys.renamed, *pairs), ("HDEL", self._keys.renamed, new)])

    async def unnote_renamed(self, labels: Collection[str]) -> None:
        """A name that is in use again stands for itself."""
        if labels:
            await self._store.call(("HDEL", self._keys.renamed, *labels))

    async def apply(self, origin: str, edits: Iterable[Edit], gate: Gate | None = None) -> list[bool]:
        """False for an edit whose lesson or generation has changed since it was made, or that met a pause."""
        commands = [self._command(origin, edit, gate) for edit in edits]
        replies = await self._store.call_all([*commands[:1], *map(by_digest, commands[1:])], durable=True)
        for reply in replies:
            if reply == b"frozen":
                raise FrozenError
            if gate and isinstance(reply, int):
                cause = f"{gate.author} has given {counted(gate.limit, 'lesson')} this hour: try again in {reply + 1} s"
                raise RateLimitError(cause, reply + 1)
        return [reply == b"done" for reply in replies]

    def _command(self, origin: str, edit: Edit, gate: Gate | None) -> Command:
        return script(
            "change",
            self._classifier,
            origin,
            secrets.token_hex(8),
            edit.id,
            edit.before.stored_as if edit.before else b"",
            msgspec.json.encode(edit.lesson) if edit.lesson else b"",
            edit.packed_excerpt,
            pack_slots(edit.before_slots),
            pack_increment(edit.increment) if edit.increment else b"",
            pack_slots(edit.slots),
            rate(gate.author) if gate else "",
            gate.limit if gate else 0,
            int(edit.contradicts),
        )
