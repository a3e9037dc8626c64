"""Takes from the queue the long work that people ask for on the dashboard. A failure is the job's result."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

from msgspec.structs import replace

from filterd.engine import Engine
from filterd.errors import FilterdError, StoreError, describe
from filterd.store.jobs import LIFETIMES, Job, Jobs

POLL_INTERVAL = 0.5
HEARTBEAT = LIFETIMES["running"] / 6

Work = Callable[[Engine, Job], Awaitable[dict[str, int]]]

log = logging.getLogger("filterd")


async def run_jobs_forever(engine: Engine, work: Work) -> NoReturn:
    while True:
        await asyncio.sleep(POLL_INTERVAL)
        with suppress(StoreError):  # The workers log that the store is away.
            await run_waiting_jobs(engine, work)


async def run_waiting_jobs(engine: Engine, work: Work) -> None:
    jobs = Jobs(engine.store)
    while job := await jobs.take():
        running = replace(job, state="running", started=time.time())
        async with asyncio.TaskGroup() as group:
            task = group.create_task(_outcome(engine, running, work))
            while not task.done():
                with suppress(StoreError):
                    await jobs.save(running)
                await asyncio.wait([task], timeout=HEARTBEAT)
        ended = replace(task.result(), ended=time.time())
        log.info("job=%s classifier=%s author=%r outcome=%s", job.task, job.classifier, job.author, ended.state)
        await jobs.save(ended)


async def _outcome(engine: Engine, job: Job, work: Work) -> Job:
    try:
        return replace(job, state="done", counts=await work(engine, job))
    except FilterdError as error:
        return replace(job, state="failed", error=str(error))
    except Exception as fault:
        log.error("a job failed with %s", describe(fault))
        return replace(job, state="failed", error="a fault of filterd's own: see its log")
