"""Changes to lessons. Each turns into an edit of the ledger, which is made again if another writer came first.

When a call returns, the change is in Redis and in this process's replica. Otherwise it raises a FilterdError.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from filterd.config.schema import Config
from filterd.engine.learning import precedence
from filterd.engine.learning.precedence import Decision, Outcome, Teach
from filterd.engine.scoring.classifier import Classifier, claims_of, sample_of
from filterd.engine.scoring.replica import Replica
from filterd.engine.scoring.threads import follows_threads, own_thread_keys
from filterd.errors import StoreError
from filterd.features.tokenizer import FEATURE_VERSION
from filterd.mail.message import Excerpt, Message
from filterd.names import known_name
from filterd.sequences import batches
from filterd.store.connection import Store
from filterd.store.history import History
from filterd.store.ledger import NO_SLOTS, Edit, Entry, Gate, Ledger, Lesson, Rank
from filterd.store.packing import pack_excerpt, unpack_excerpt

PATIENCE = 15
EDITS_A_CALL = 200


class _Revision(NamedTuple):
    """`excerpt` is used if the message has no lesson. One that has keeps its excerpt, so that undoing is exact."""

    id: str
    decide: Callable[[Lesson | None], Decision]
    excerpt: Excerpt = Excerpt()


class _AwaitsRefitError(Exception):
    pass


class Teacher:
    def __init__(self, store: Store, replica: Replica, config: Config) -> None:
        self.ledger = Ledger(store, replica.name)
        self._history = History(store, config.history)
        self._replica = replica
        self._rate_limit = config.learning.rate_limit

    def label(self, typed: str) -> str:
        return known_name(typed, self._replica.config.labels, "label")

    async def learn(
        self, label: str, message: Message, author: str, rank: Rank = "ruling", how: Teach = precedence.teach
    ) -> Outcome:
        """Counts the lesson at once."""
        [outcome] = await self._learn([(label, message)], author, rank, how, at_once=True)
        return outcome

    async def learn_later(
        self, lessons: Sequence[tuple[str, Message]], author: str, how: Teach = precedence.teach
    ) -> list[Outcome]:
        """Stores lessons for the next refit to count, which is far cheaper for Redis."""
        return await self._learn(lessons, author, "bulk", how, at_once=False)

    async def forget(self, ids: Iterable[str]) -> list[Outcome]:
        return await self._carry_out([_Revision(id, precedence.forget) for id in ids], at_once=True)

    async def withdraw(self, id: str, author: str) -> Outcome:
        """A reporter's way to forget: it takes back that reporter's own word, and brings back what it replaced."""
        revision = _Revision(
            id, partial(precedence.take_back, lambda lesson: (lesson.author, lesson.rank) == (author, "report"))
        )
        [outcome] = await self._carry_out([revision], at_once=True, gate=Gate(author, self._rate_limit))
        return outcome

    async def retract(self, id: str, author: str) -> Outcome:
        """An undo: the lesson before stands again."""
        [outcome] = await self._carry_out([_Revision(id, partial(precedence.retract, author))], at_once=True)
        return outcome

    async def revise(self, ids: Iterable[str], decide: Callable[[Lesson | None], Decision]) -> list[Outcome]:
        """Applies a function of `precedence` to many lessons. A label that changes waits for a refit."""
        return await self._carry_out([_Revision(id, decide) for id in ids], at_once=False)

    async def put(self, lessons: Iterable[tuple[str, Lesson, Excerpt]]) -> None:
        """Stores lessons as they are, for a refit to count."""
        revisions = [_Revision(id, partial(precedence.overwrite, lesson), excerpt) for id, lesson, excerpt in lessons]
        await self._carry_out(revisions, at_once=False)

    async def relabel(self, old: str, new: str) -> int:
        """Also in the lessons that were replaced, so that a rollback brings back the new name."""
        lessons = (await self.ledger.lessons()).items()
        ids = [id for id, lesson in lessons if any(each.label == old for each in precedence.chain(lesson))]
        outcomes = await self.revise(ids, partial(precedence.relabel, old, new))
        if old not in self._replica.config.labels:
            await self.ledger.note_renamed(old, new)
        return outcomes.count("moved")

    async def respell(self) -> int:
        """Follows the configuration where it has changed only a label's letter case."""
        spelled = {label.lower(): label for label in self._replica.config.labels}
        pairs = [(old, spelled.get(old.lower(), old)) for old in await self.ledger.sizes()]
        return sum([await self.relabel(old, new) for old, new in pairs if old != new])

    async def _learn(
        self, lessons: Sequence[tuple[str, Message]], author: str, rank: Rank, how: Teach, *, at_once: bool
    ) -> list[Outcome]:
        revisions = [
            _Revision(each.id, partial(how, Lesson(self.label(label), author, time.time(), rank)), each.excerpt)
            for label, each in lessons
        ]
        gate = Gate(author, self._rate_limit if rank == "report" else 0)
        outcomes = await self._carry_out(revisions, at_once=at_once, gate=gate)
        if follows_threads(self._replica.config):
            threaded = [(each.id, keys) for _, each in lessons if (keys := own_thread_keys(each.excerpt))]
            for some in batches(threaded, EDITS_A_CALL):
                await self._history.write([self._history.thread_record(id, keys) for id, keys in some])
        return outcomes

    async def _carry_out(
        self, revisions: Sequence[_Revision], *, at_once: bool, gate: Gate | None = None
    ) -> list[Outcome]:
        outcomes: dict[int, Outcome] = {}
        waiting = dict(enumerate(revisions))
        deadline = time.monotonic() + PATIENCE
        while waiting:
            if done := await self._try(waiting, at_once, gate):
                outcomes |= done
                for at in done:
                    del waiting[at]
                deadline = time.monotonic() + PATIENCE
            elif time.monotonic() > deadline:
                raise StoreError(f"{self._replica.name} is being refitted and takes no lesson yet: try again soon")
            else:
                await asyncio.sleep(0.02)
        await self._replica.sync()
        return [outcomes[at] for at in range(len(revisions))]

    async def _try(self, waiting: Mapping[int, _Revision], at_once: bool, gate: Gate | None) -> dict[int, Outcome]:
        """Tries the first revisions, and of two for one message only the earlier. Returns those that are done."""
        chosen: dict[str, int] = {}
        for at, revision in waiting.items():
            chosen.setdefault(revision.id, at)
            if len(chosen) == EDITS_A_CALL:
                break
        entries = await self.ledger.entries(list(chosen))
        classifier = await self._replica.sync()
        outcomes, edits = {}, {}
        for at, entry in zip(chosen.values(), entries, strict=True):
            before = entry.lesson if entry else None
            outcomes[at], lesson = waiting[at].decide(before)
            # A known lesson is sent too: it may still await its refit, or have been read from a primary that failed.
            if lesson != before or (at_once and outcomes[at] == "known"):
                try:
                    edits[at] = _edit(classifier, waiting[at], entry, lesson, at_once)
                except _AwaitsRefitError:
                    return {}
        if gate and all(entry and entry.lesson.rank == "ruling" for entry in entries):
            gate = gate._replace(limit=0)  # A report beneath a ruling changes no verdict, so it is free.
        applied = await self.ledger.apply(classifier.generation.origin, edits.values(), gate)
        failed = {at for at, is_done in zip(edits, applied, strict=True) if not is_done}
        return {at: outcome for at, outcome in outcomes.items() if at not in failed}


def _edit(
    classifier: Classifier, revision: _Revision, before: Entry | None, lesson: Lesson | None, at_once: bool
) -> Edit:
    recipe = classifier.recipe
    if before and lesson and before.lesson.label == lesson.label:
        was_said, is_said = ((each.rank, claims_of(each, recipe)) for each in (before.lesson, lesson))
        if before.is_counted and recipe.weighs_reports and was_said != is_said:
            at_once = True  # Only a new weighing takes in who has said what.
        elif before.is_counted or not at_once:
            return Edit(revision.id, before, NO_SLOTS, lesson)
    # The slots to take out are derived again from the stored excerpt, so they must come from the same tokenizer.
    if recipe.feature_version != FEATURE_VERSION:
        raise _AwaitsRefitError
    if not before and not at_once:
        return Edit(revision.id, None, NO_SLOTS, lesson, pack_excerpt(revision.excerpt))
    sample = sample_of(unpack_excerpt(before.packed_excerpt) if before else revision.excerpt, recipe)
    packed_excerpt = b"" if before else pack_excerpt(revision.excerpt)
    edit = Edit(revision.id, before, sample.distinct() if before else NO_SLOTS, lesson, packed_excerpt)
    if not (lesson and at_once):
        return edit
    if lesson.label not in recipe.labels:
        if lesson.label in classifier.config.labels:
            raise _AwaitsRefitError
        return edit  # A retired label that was brought back stays uncounted.
    slots, increment = classifier.weigh(revision.id, sample, lesson)
    return edit._replace(increment=increment, slots=slots, contradicts=classifier.is_contradicted(sample, lesson.label))
