"""Who taught what, and taking it back. A rollback can only be the confirmation of a preview."""

import heapq
import time

from msgspec.structs import replace
from starlette.responses import Response

from filterd.admin.lessons import LessonFilter, list_lessons
from filterd.errors import InvalidInputError
from filterd.names import check_author, check_time
from filterd.store.jobs import RollBack
from filterd.web.views.jobs import find_job, start
from filterd.web.visit import Page, Visit

AUTHORS_SHOWN, LESSONS_SHOWN = 20, 50


async def listing(visit: Visit) -> Response:
    engine, name, author = visit.engine, visit.classifier, visit.value("author")
    authors = await engine.teacher(name).ledger.authors()
    return await visit.show(
        "lessons",
        authors=heapq.nlargest(AUTHORS_SHOWN, authors.items(), key=lambda each: each[1]),
        all_authors=len(authors),
        author=author,
        lessons=await list_lessons(engine, name, LessonFilter(author or None), LESSONS_SHOWN),
    )


async def preview(visit: Visit) -> Response:
    """It ends now, so that the confirmation takes no lesson that the preview did not count."""
    since, until = (check_time(typed) if (typed := visit.value(name)) else None for name in ("since", "until"))
    task = RollBack(check_author(visit.value("author")), since, until or time.time(), dry_run=True)
    return await start(visit, task, visit.classifier)


async def confirm(visit: Visit) -> Response:
    job = await find_job(visit)
    if not (isinstance(job.task, RollBack) and job.task.dry_run and job.state == "done"):
        raise InvalidInputError("a rollback needs a finished preview")
    return await start(visit, replace(job.task, dry_run=False), job.classifier)


PAGES = [
    Page("GET", "/lessons", listing, "read"),
    Page("POST", "/rollback", preview, "admin"),
    Page("POST", "/rollback/{job}", confirm, "admin"),
]
