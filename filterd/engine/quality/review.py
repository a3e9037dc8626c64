"""The mail that a person should look at next, and what becomes of their answers."""

import time

from filterd.engine.engine import Engine
from filterd.engine.learning.precedence import Outcome
from filterd.errors import NotFoundError
from filterd.mail.message import Message
from filterd.sequences import batches
from filterd.store.audits import Audits
from filterd.store.ledger import Lesson
from filterd.store.packing import unpack_excerpt


class Review:
    def __init__(self, engine: Engine, classifier: str) -> None:
        self._engine = engine
        self._teacher = engine.teacher(classifier)
        self._audits = Audits(engine.store, engine.name(classifier))

    async def open_audits(self) -> list[str]:
        """By id, which is a hash: the order tells nothing of the verdicts, and any prefix is a fair sample."""
        await self._engine.recorder.flush()
        return sorted(await self._audits.unanswered())

    async def uncertain(self) -> list[str]:
        """The most uncertain first. Open audits are left out, since their place here would give their verdicts away."""
        blind = set(await self.open_audits())
        return [id for id in await self._audits.most_uncertain() if id not in blind]

    async def readable(self, ids: list[str], limit: int) -> list[Message]:
        """The first of them whose excerpts are still kept."""
        found: list[Message] = []
        for some in batches(ids, max(limit, 100)):
            packed = await self._engine.pool.stored.packed_excerpts(some)
            found += [Message(id, unpack_excerpt(packed[id])) for id in list(packed)[: limit - len(found)]]
            if len(found) == limit:
                break
        return found

    async def answer_audit(self, id: str, label: str, author: str) -> Outcome:
        """Only an answer given here counts for the audit: reports would crowd it with errors. It is a lesson too."""
        if not await self._audits.is_drawn(id):
            raise NotFoundError("that message is not in the audit sample")
        answer = Lesson(self._teacher.label(label), author, time.time())
        outcome = await self._teacher.learn(label, await self._engine.recall(id), author)
        await self._audits.set_answer(id, answer)
        return outcome

    async def undo(self, id: str, author: str) -> Outcome:
        """Takes back an author's latest word on a message, and any audit answer with it."""
        answer = (await self._audits.answers()).get(id)
        if not answer or answer.author != author:
            return await self._teacher.retract(id, author)
        [entry] = await self._teacher.ledger.entries([id])
        # An answer that repeated an earlier ruling made no lesson, and that ruling stays.
        is_repeat = entry and entry.lesson.time < answer.time
        outcome = "known" if is_repeat else await self._teacher.retract(id, author)
        await self._audits.set_answer(id, None)
        return outcome
