"""One message, from the history or pasted: why it gets its verdict, and its correction.

A pasted message is stored only if it is taught. Until then its excerpt travels in the page's forms, signed, so that
nobody can pair one message's id with another's words.
"""

import asyncio
from base64 import urlsafe_b64decode, urlsafe_b64encode
from contextlib import suppress

import msgspec
from starlette.responses import Response

from filterd.engine.engine import work_on
from filterd.engine.learning.precedence import chain
from filterd.engine.quality.review import Review
from filterd.engine.scoring.explain import Explanation
from filterd.engine.scoring.explain import deciding_words
from filterd.errors import ForbiddenError, InvalidInputError, NotFoundError
from filterd.importers.sources import only_message
from filterd.mail.message import Message
from filterd.mail.reader import read_lesson
from filterd.names import check_id
from filterd.store.audits import Audits, awaiting_audit
from filterd.web.marks import Piece, mark
from filterd.web.teaching import log_lesson, standing_lesson, teach
from filterd.web.visit import Page, Visit

LARGEST_PASTE = 10 << 20
LARGEST_SEAL = 1 << 20
HEADERS_MARKED = ("subject", "from", "reply-to", "to", "cc")


async def stored(visit: Visit) -> Response:
    engine, id = visit.engine, check_id(visit.value("id"))
    message = None
    with suppress(NotFoundError):  # The history outlasts the excerpts.
        message = await engine.recall(id)
    past = await engine.history.find(id)
    if not past and not message:
        raise NotFoundError(f"no recent or taught message has the id {id}")
    if message and not visit.value("reveal") and await awaiting_audit(engine.store, visit.classifier, [id]):
        return await visit.show("blind", message=message)
    return await _show(visit, id, message, past=past, sealed="")


async def correct(visit: Visit) -> Response:
    message = await visit.engine.recall(visit.value("id"))
    await teach(visit, message)
    await _mend_audit(visit, message.id)
    return visit.go_to(f"/messages/{message.id}", reveal=1)


async def _mend_audit(visit: Visit, id: str) -> None:
    """An answer follows its correction. An open audit stays open, since corrections would crowd the sample."""
    store, name = visit.engine.store, visit.classifier
    if await Audits(store, name).is_drawn(id) and not await awaiting_audit(store, name, [id]):
        await Review(visit.engine, name).answer_audit(id, visit.value("label"), visit.caller.name)


async def undo(visit: Visit) -> Response:
    id = check_id(visit.value("id"))
    log_lesson(visit, id, await Review(visit.engine, visit.classifier).undo(id, visit.caller.name))
    return visit.go_to(f"/messages/{id}", reveal=1)


async def ask(visit: Visit) -> Response:
    return await visit.show("check", largest=LARGEST_PASTE >> 20)


async def check(visit: Visit) -> Response:
    if not (raw := visit.form.get("file") or visit.form.get("text", b"").lstrip()):
        raise InvalidInputError("paste a message, or choose a file")
    return await _show_pasted(visit, await work_on(raw, lambda raw: read_lesson(only_message("the message", raw))))


async def correct_pasted(visit: Visit) -> Response:
    message = _unseal(visit)
    await teach(visit, message)
    return await _show_pasted(visit, message)


async def undo_pasted(visit: Visit) -> Response:
    message, author = _unseal(visit), visit.caller.name
    if visit.caller.may("admin"):
        outcome = await Review(visit.engine, visit.classifier).undo(message.id, author)
    else:
        outcome = await visit.engine.teacher(visit.classifier).withdraw(message.id, author)
    log_lesson(visit, message.id, outcome)
    return await _show_pasted(visit, message)


def _unseal(visit: Visit) -> Message:
    packed, _, signature = visit.value("sealed").partition(".")
    if not visit.signed_in.has_signed(f"message {packed}", signature):
        raise ForbiddenError("this message was not checked in this session: paste it again")
    return msgspec.msgpack.decode(urlsafe_b64decode(packed), type=Message)


async def _show_pasted(visit: Visit, message: Message) -> Response:
    packed = urlsafe_b64encode(msgspec.msgpack.encode(message)).decode()
    sealed = f"{packed}.{visit.signed_in.sign(f'message {packed}')}"
    return await _show(visit, message.id, message, past=None, sealed=sealed)


async def _show(visit: Visit, id: str, message: Message | None, **values: object) -> Response:
    """A reporter sees the verdict, but not the reasons, which would tell what others' mail holds."""
    why = None
    if message and visit.engine.can_score:
        why = await visit.engine.explain(visit.classifier, message, visit.caller.name)
    may_read, lesson = visit.caller.may("read"), await standing_lesson(visit, id)
    return await visit.show(
        "message",
        id=id,
        message=message,
        verdict=why and why.verdict,
        why=why if may_read else None,
        marked=await _marked(visit, message, why) if message and why and may_read else {},
        lessons=[each for each in chain(lesson) if may_read or each.author == visit.caller.name],
        **values,
    )


async def _marked(visit: Visit, message: Message, why: Explanation) -> dict[str, list[Piece]]:
    excerpt, classifier = message.excerpt, visit.engine.replicas[visit.classifier].classifier
    assert classifier
    evidence = deciding_words(classifier, excerpt, why.favoured, why.against)
    texts = {name: excerpt.header(name) for name in HEADERS_MARKED}
    await asyncio.sleep(0)
    texts |= {"text": excerpt.text, "urls": "\n".join(excerpt.urls)}
    return {place: mark(text, evidence.get(place, {})) for place, text in texts.items()}


PAGES = [
    Page("GET", "/messages/{id}", stored, "read"),
    Page("POST", "/messages/{id}", correct, "admin"),
    Page("POST", "/messages/{id}/undo", undo, "admin"),
    Page("GET", "/check", ask, None),
    Page("POST", "/check", check, None, form_limit=LARGEST_PASTE),
    Page("POST", "/pasted", correct_pasted, "report", form_limit=LARGEST_SEAL),
    Page("POST", "/pasted/undo", undo_pasted, "report", form_limit=LARGEST_SEAL),
]
