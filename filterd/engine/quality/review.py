"""The mail that a person should look at next, and what becomes of their answers."""

import time

from filterd.engine.learning.pool import Pool
from filterd.engine.learning.precedence import Outcome
from filterd.engine.learning.teaching import Teacher
from filterd.engine.scoring.recorder import Recorder
from filterd.errors import NotFoundError
from filterd.mail.message import Message
from filterd.sequences import batches
from filterd.store.audits import Audits, awaiting_audit
from filterd.store.ledger import Lesson


class Review:
    """One classifier's two queues: the audit sample, and the most uncertain mail."""

    def __init__(self, teacher: Teacher, pool: Pool, recorder: Recorder) -> None:
        self._teacher, self._pool, self._recorder = teacher, pool, recorder
        self._audits = Audits(teacher.replica.store, teacher.replica.name)

    async def awaiting_audit(self, ids: list[str]) -> set[str]:
        """Those whose verdicts a page must hide, so that their audits stay blind."""
        return await awaiting_audit(self._teacher.replica.store, self._teacher.replica.name, ids)

    async def is_answered(self, id: str) -> bool:
        return await self._audits.is_drawn(id) and not await self.awaiting_audit([id])

    async def open_audits(self) -> list[str]:
        """By id, which is a hash: the order tells nothing of the verdicts, and any prefix is a fair sample."""
        await self._recorder.flush()
        return sorted(await self._audits.unanswered())

    async def uncertain(self) -> list[str]:
        """The most uncertain first. Open audits are left out, since their place here would give their verdicts away."""
        blind = set(await self.open_audits())
        return [id for id in await self._audits.most_uncertain() if id not in blind]

    async def readable(self, ids: list[str], limit: int) -> list[Message]:
        """The first of them whose excerpts are still kept."""
        found: list[Message] = []
        for some in batches(ids, max(limit, 100)):
            found += (await self._pool.messages(some))[: limit - len(found)]
            if len(found) == limit:
                break
        return found

    async def answer_audit(self, message: Message, label: str, author: str) -> Outcome:
        """Only an answer given here counts for the audit: reports would crowd it with errors. It is a lesson too."""
        if not await self._audits.is_drawn(message.id):
            raise NotFoundError("that message is not in the audit sample")
        answer = Lesson(self._teacher.label(label), author, time.time())
        outcome = await self._teacher.learn(label, message, author)
        await self._audits.set_answer(message.id, answer)
        return outcome

    async def undo(self, id: str, author: str) -> Outcome:
        """Takes back an author's latest lesson on a message, and any audit answer with it."""
        answer = (await self._audits.answers()).get(id)
        if not answer or answer.author != author:
            return await self._teacher.retract(id, author)
        lesson = await self._teacher.lesson(id)
        # An answer that repeated an earlier ruling made no lesson, and that ruling stays.
        is_repeat = lesson and lesson.time < answer.time
        outcome = "known" if is_repeat else await self._teacher.retract(id, author)
        await self._audits.set_answer(id, None)
        return outcome
