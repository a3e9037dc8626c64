"""The review queues, audit and uncertain, one message at a time. An audit's page never reveals the verdict."""

from starlette.responses import Response

from filterd.engine import Lesson, PastVerdict
from filterd.names import check_id, known_name
from filterd.web.request import Page, PageRequest

QUEUES = ("audit", "uncertain")


async def show(request: PageRequest) -> Response:
    queue, review = _queue(request), request.review
    ids = await (review.open_audits() if queue == "audit" else review.uncertain())
    start = ids.index(request.value("at")) if request.value("at") in ids else 0
    messages = await review.readable(ids[start:] + ids[:start], 2)
    message = next(iter(await request.engine.privacy.marked(messages[:1], is_blind=queue == "audit")), None)
    if message and message.is_private and await request.has_opened(queue):
        message = await request.engine.privacy.revealed(message, request.caller.name)
    return await request.render(
        "review",
        queue=queue,
        waiting=len(ids),
        message=message,
        following=messages[1].id if messages[1:] else "",
        verdict=await _first_verdict(request, message.id) if message and queue == "uncertain" else None,
        last=await _last_answer(request),
    )


async def answer(request: PageRequest) -> Response:
    queue, id = _queue(request), check_id(request.value("id"))
    message = await request.engine.recall(id)
    if queue == "audit":
        request.log_lesson(id, await request.review.answer_audit(message, request.value("label"), request.caller.name))
    else:
        await request.teach(message)
    return request.redirect(f"/review/{queue}", at=request.value("following"), last=id)


async def undo(request: PageRequest) -> Response:
    queue, id = _queue(request), check_id(request.value("id"))
    request.log_lesson(id, await request.review.undo(id, request.caller.name))
    return request.redirect(f"/review/{queue}", at=id)


def _queue(request: PageRequest) -> str:
    return known_name(request.value("queue"), QUEUES, "queue")


async def _first_verdict(request: PageRequest, id: str) -> PastVerdict | None:
    past = await request.engine.history.find(id)
    return past.verdicts.get(request.classifier) if past else None


async def _last_answer(request: PageRequest) -> tuple[str, Lesson, PastVerdict | None] | None:
    if not request.value("last"):
        return None
    id = check_id(request.value("last"))
    lesson = await request.teacher.lesson(id)
    if not lesson or await request.review.awaiting_audit([id]):
        return None
    return id, lesson, await _first_verdict(request, id)


PAGES = [
    Page("GET", "/review/{queue}", show, "read"),
    Page("POST", "/review/{queue}", answer, "admin"),
    Page("POST", "/review/{queue}/undo", undo, "admin"),
]
