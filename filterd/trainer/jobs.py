"""Carries out, in the trainer, the long work that people ask for on the dashboard. A failure is the job's result."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import NoReturn

from msgspec.structs import asdict, replace

from filterd.admin.lessons import LessonFilter, roll_back
from filterd.engine.engine import Engine
from filterd.errors import FilterdError, StoreError, describe
from filterd.store.jobs import LIFETIMES, FindClusters, Job, Jobs, LabelCluster, RollBack
from filterd.toolbox.labelling import cluster_pool, label_shown_cluster

POLL_INTERVAL = 0.5
HEARTBEAT = LIFETIMES["running"] / 6

log = logging.getLogger("filterd")


async def run_jobs_forever(engine: Engine) -> NoReturn:
    while True:
        await asyncio.sleep(POLL_INTERVAL)
        with suppress(StoreError):  # The workers log that the store is away.
            await run_waiting_jobs(engine)


async def run_waiting_jobs(engine: Engine) -> None:
    jobs = Jobs(engine.store)
    while job := await jobs.take():
        running = replace(job, state="running", started=time.time())
        async with asyncio.TaskGroup() as group:
            work = group.create_task(_outcome(engine, running))
            while not work.done():
                with suppress(StoreError):
                    await jobs.save(running)
                await asyncio.wait([work], timeout=HEARTBEAT)
        ended = replace(work.result(), ended=time.time())
        log.info("job=%s classifier=%s author=%r outcome=%s", job.task, job.classifier, job.author, ended.state)
        await jobs.save(ended)


async def _outcome(engine: Engine, job: Job) -> Job:
    try:
        return replace(job, state="done", counts=await _carry_out(engine, job))
    except FilterdError as error:
        return replace(job, state="failed", error=str(error))
    except Exception as fault:
        log.error("a job failed with %s", describe(fault))
        return replace(job, state="failed", error="a fault of filterd's own: see its log")


async def _carry_out(engine: Engine, job: Job) -> dict[str, int]:
    name = engine.name(job.classifier)
    match job.task:
        case FindClusters(k):
            clusters, messages = await cluster_pool(engine, name, k)
            return {"clusters": len(clusters), "messages": messages}
        case LabelCluster(cluster, label):
            return asdict(await label_shown_cluster(engine, name, label, cluster, job.author))
        case RollBack(author, since, until, dry_run):
            return asdict(await roll_back(engine, name, LessonFilter(author, None, since, until), dry_run))
