"""Hands long work to the trainer, and shows its progress."""

from starlette.responses import Response

from filterd.admin.jobs import FindClusters, Job, Jobs, Task
from filterd.errors import NotFoundError
from filterd.web.request import Page, PageRequest


async def start(request: PageRequest, task: Task, classifier: str) -> Response:
    job = Job(task, classifier, request.caller.name)
    await Jobs(request.engine.store).submit(job)
    return request.redirect(f"/jobs/{job.id}")


async def find_job(request: PageRequest) -> Job:
    if not (job := await Jobs(request.engine.store).find(request.value("job"))):
        raise NotFoundError("this job ended over an hour ago, was cut short, or found no trainer: start it again")
    return job


async def show(request: PageRequest) -> Response:
    job = await find_job(request)
    if isinstance(job.task, FindClusters) and job.counts.get("clusters"):
        return request.redirect("/clusters")
    return await request.render("job", job=job, kind=type(job.task).__name__)


PAGES = [Page("GET", "/jobs/{job}", show, "admin")]
