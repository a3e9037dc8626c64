"""The two queues, a message at a time. An audit's page is given nothing that would tell its verdict."""

from starlette.responses import Response

from filterd.engine.quality.review import Review
from filterd.names import check_id, known_name
from filterd.store.audits import awaiting_audit
from filterd.store.history import PastVerdict
from filterd.store.ledger import Lesson
from filterd.web.teaching import log_lesson, standing_lesson, teach
from filterd.web.visit import Page, Visit

QUEUES = ("audit", "uncertain")


async def show(visit: Visit) -> Response:
    queue, review = _queue(visit), Review(visit.engine, visit.classifier)
    ids = await (review.open_audits() if queue == "audit" else review.uncertain())
    start = ids.index(visit.value("at")) if visit.value("at") in ids else 0
    messages = await review.readable(ids[start:] + ids[:start], 2)
    message = messages[0] if messages else None
    return await visit.show(
        "review",
        queue=queue,
        waiting=len(ids),
        message=message,
        following=messages[1].id if messages[1:] else "",
        verdict=await _first_verdict(visit, message.id) if message and queue == "uncertain" else None,
        last=await _last_answer(visit),
    )


async def answer(visit: Visit) -> Response:
    queue, id = _queue(visit), check_id(visit.value("id"))
    if queue == "audit":
        review = Review(visit.engine, visit.classifier)
        log_lesson(visit, id, await review.answer_audit(id, visit.value("label"), visit.caller.name))
    else:
        await teach(visit, await visit.engine.recall(id))
    return visit.go_to(f"/review/{queue}", at=visit.value("following"), last=id)


async def undo(visit: Visit) -> Response:
    queue, id = _queue(visit), check_id(visit.value("id"))
    log_lesson(visit, id, await Review(visit.engine, visit.classifier).undo(id, visit.caller.name))
    return visit.go_to(f"/review/{queue}", at=id)


def _queue(visit: Visit) -> str:
    return known_name(visit.value("queue"), QUEUES, "queue")


async def _first_verdict(visit: Visit, id: str) -> PastVerdict | None:
    past = await visit.engine.history.find(id)
    return past.verdicts.get(visit.classifier) if past else None


async def _last_answer(visit: Visit) -> tuple[str, Lesson, PastVerdict | None] | None:
    if not visit.value("last"):
        return None
    id = check_id(visit.value("last"))
    lesson = await standing_lesson(visit, id)
    if not lesson or await awaiting_audit(visit.engine.store, visit.classifier, [id]):
        return None
    return id, lesson, await _first_verdict(visit, id)


PAGES = [
    Page("GET", "/review/{queue}", show, "read"),
    Page("POST", "/review/{queue}", answer, "admin"),
    Page("POST", "/review/{queue}/undo", undo, "admin"),
]
