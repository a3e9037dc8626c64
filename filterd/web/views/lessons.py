"""Lists lessons by author, and rolls an author's back. Every rollback must be previewed first."""

import heapq
import time

from msgspec.structs import replace
from starlette.responses import Response

from filterd.admin.jobs import RollBack
from filterd.admin.lessons import LessonFilter, list_lessons
from filterd.errors import InvalidInputError
from filterd.names import check_author, check_time
from filterd.web.request import Page, PageRequest
from filterd.web.views.jobs import find_job, start

AUTHORS_SHOWN, LESSONS_SHOWN = 20, 50


async def listing(request: PageRequest) -> Response:
    engine, name, author = request.engine, request.classifier, request.value("author")
    authors = await engine.teacher(name).ledger.authors()
    return await request.render(
        "lessons",
        authors=heapq.nlargest(AUTHORS_SHOWN, authors.items(), key=lambda each: each[1]),
        all_authors=len(authors),
        author=author,
        lessons=await list_lessons(engine, name, LessonFilter(author or None), LESSONS_SHOWN),
    )


async def preview(request: PageRequest) -> Response:
    """`until` defaults to now, so that confirming removes no lesson that the preview did not count."""
    since, until = (check_time(typed) if (typed := request.value(name)) else None for name in ("since", "until"))
    task = RollBack(check_author(request.value("author")), since, until or time.time(), dry_run=True)
    return await start(request, task, request.classifier)


async def confirm(request: PageRequest) -> Response:
    job = await find_job(request)
    if not (isinstance(job.task, RollBack) and job.task.dry_run and job.state == "done"):
        raise InvalidInputError("a rollback needs a finished preview")
    return await start(request, replace(job.task, dry_run=False), job.classifier)


PAGES = [
    Page("GET", "/lessons", listing, "read"),
    Page("POST", "/rollback", preview, "admin"),
    Page("POST", "/rollback/{job}", confirm, "admin"),
]
