"""Lessons given on a page, with the rank that the visitor's role has."""

import logging

from filterd.engine.learning.precedence import Outcome
from filterd.errors import ForbiddenError
from filterd.mail.message import Message
from filterd.store.ledger import Lesson
from filterd.web.visit import Visit

log = logging.getLogger("filterd")


async def teach(visit: Visit, message: Message) -> None:
    teacher, caller = visit.engine.teacher(visit.classifier), visit.caller
    outcome = await teacher.learn(
        visit.value("label"), message, caller.name, "ruling" if caller.may("admin") else "report"
    )
    log_lesson(visit, message.id, outcome)
    if outcome == "outranked":
        raise ForbiddenError("an admin has ruled on this message, and that label stands")


async def standing_lesson(visit: Visit, id: str) -> Lesson | None:
    [entry] = await visit.engine.teacher(visit.classifier).ledger.entries([id])
    return entry.lesson if entry else None


def log_lesson(visit: Visit, id: str, outcome: Outcome) -> None:
    log.info("id=%s lesson=%s classifier=%s author=%r door=dashboard", id, outcome, visit.classifier, visit.caller.name)
