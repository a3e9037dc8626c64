"""Redis runs a command, its reply is lost with the connection, and the command is sent again."""

import asyncio
from contextlib import suppress

import pytest

from filterd.errors import StoreError
from filterd.store import keys
from filterd.store.jobs import FindClusters, Job, Jobs
from filterd.store.overview import OverviewStore
from filterd.store.staging import Staging
from tests.support.engines import assert_consistent, deliver, open_engine, read, train
from tests.support.messages import message
from tests.support.redis_server import RedisServer


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path, "--appendonly", "yes") as server:
        yield server


@pytest.fixture
async def engine(server):
    """Each connection answers one request and breaks before the next reply, so every command is sent twice."""

    async def relay(from_client, to_client):
        from_redis, to_redis = await asyncio.open_connection("127.0.0.1", server.port)
        has_answered = is_doomed = is_greeting = False

        async def pass_requests():
            nonlocal is_doomed, is_greeting
            with suppress(ConnectionError):
                while request := await from_client.read(1 << 20):
                    is_doomed, is_greeting = has_answered, b"\r\nCLIENT\r\n" in request
                    to_redis.write(request)
            to_redis.close()

        requests = asyncio.create_task(pass_requests())
        while (reply := await from_redis.read(1 << 20)) and not is_doomed:
            has_answered = not is_greeting
            to_client.write(reply)
        to_client.close()
        await requests

    proxy = await asyncio.start_server(relay, "127.0.0.1", 0)
    async with proxy, open_engine(f"redis://127.0.0.1:{proxy.sockets[0].getsockname()[1]}") as engine:
        yield engine


def new_job():
    return Job(FindClusters(3), "spam", "postmaster")


async def test_each_job_is_taken_once_in_order(engine):
    jobs, submitted = Jobs(engine.store), [new_job(), new_job()]
    for job in submitted:
        await jobs.submit(job)
    assert [await jobs.take() for _ in range(3)] == [*submitted, None]


async def test_a_job_whose_claim_was_never_confirmed_is_taken_once_that_expires(engine, server, monkeypatch):
    jobs, job, lock = Jobs(engine.store), new_job(), engine.store.lock

    async def lock_then_time_out(*arguments):
        await lock(*arguments)
        raise StoreError("no reply")

    await jobs.submit(job)
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(engine.store, "lock", lock_then_time_out)
        await jobs.take()
    assert server.client.pexpire(keys.JOB_CLAIM + job.id, 0, lt=True)
    assert await jobs.take() == job


async def test_a_job_that_is_queued_again_after_it_started_does_not_run_twice(engine, server):
    jobs, job = Jobs(engine.store), new_job()
    await jobs.save(Job(job.task, job.classifier, job.author, job.id, "running"))
    server.client.zadd(keys.JOB_QUEUE, {job.id: job.started})
    assert await jobs.take() is None
    assert not server.client.exists(keys.JOB_QUEUE)


async def test_a_request_for_fresh_figures_is_heard(engine, server):
    overview = OverviewStore(engine.store)
    await overview.request_refresh()
    assert await overview.wait_for_request()
    assert not server.client.exists(keys.OVERVIEW_REQUESTS)


async def test_a_trainer_does_not_wait_for_its_own_lease(engine, monkeypatch):
    monkeypatch.setattr("filterd.store.staging.LEASE_MS", 3_600_000)
    async with asyncio.timeout(30), Staging(engine.store, "spam").lease():
        pass


async def test_a_rewrite_that_has_begun_is_no_failure(engine, server):
    server.client.config_set("save", "3600 1")
    server.client.config_set("rdb-key-save-delay", 100_000)
    await engine.store.rewrite_files()
    assert server.client.info("persistence")["aof_rewrites"] == 1


async def test_lessons_refits_and_the_history_count_once(engine):
    await train(engine, each=10)
    await deliver(engine, [message("spam", 100), message("spam", 101)])
    assert await engine.teacher("spam").learn("ham", read("spam", 100), "desk") == "new"
    assert (await engine.history.tally("spam")).messages == {("spam", None): 1, ("spam", "ham"): 1}
    assert (await engine.replicas["spam"].state()).generation.number == 1
    await assert_consistent(engine)
