import weakref
from contextlib import suppress

import pytest

from filterd.engine.scoring.replica import Replica
from filterd.errors import StoreError, StoreFormatError
from filterd.store.counts import Counts
from tests.support.engines import assert_consistent, counts_of, open_engine, read, train


async def teach(engine, seeds, label="spam"):
    for seed in seeds:
        await engine.teacher("spam").learn(label, read("sales", seed), "desk")


async def test_a_gap_in_the_stream_brings_a_reload(engine, redis_server):
    async with open_engine(redis_server.url) as other:
        await teach(other, range(4))
    redis_server.client.xtrim("filterd:classifier:spam:changes", 1, approximate=False)
    await assert_consistent(engine)
    assert engine.replicas["spam"].classifier.sizes["spam"] == 4


async def test_a_store_that_went_back_and_then_another_way_is_noticed(engine, redis_server):
    client = redis_server.client
    await teach(engine, [0])
    saved = {key: client.dump(key) for key in client.scan_iter()}
    await teach(engine, [1])
    client.flushall()
    for key, value in saved.items():
        client.restore(key, 0, value)
    async with open_engine(redis_server.url) as other:
        await teach(other, [2, 3], "ham")
    await assert_consistent(engine)


async def test_a_store_that_was_emptied_begins_again(engine, redis_server):
    await train(engine)
    redis_server.client.flushall()
    await engine.sync()
    assert not counts_of(engine).any()


async def test_lessons_that_arrive_between_the_reads_of_a_load_count_once(engine, monkeypatch):
    column, seeds = Counts.column, iter(range(100))

    async def teach_then_read(counts, label):
        for each in ("ham", "spam"):
            await teach(engine, [next(seeds)], each)
        return await column(counts, label)

    monkeypatch.setattr(Counts, "column", teach_then_read)
    loaded = await Replica(engine.store, "spam", engine.config.classifiers.spam).sync()
    assert (loaded.bayes.counts == counts_of(engine)).all()
    assert loaded.sizes == {"ham": 2, "spam": 2}


async def test_a_store_of_another_format_is_refused(engine, redis_server):
    redis_server.client.set("filterd:format", 99)
    with pytest.raises(StoreFormatError, match="has format 99"):
        await engine.sync()


async def test_a_refit_by_another_release_leaves_a_worker_scoring_with_the_counts_that_it_has(engine, monkeypatch):
    await train(engine)
    monkeypatch.setattr("filterd.engine.scoring.classifier.FEATURE_VERSION", 99)
    await engine.refit("spam")
    with pytest.raises(StoreError, match="another release"):
        await engine.sync()
    assert engine.classify(read("spam", 100)).verdicts["spam"].label == "spam"


@pytest.mark.usefixtures("without_collector")
async def test_a_copy_that_a_failed_call_still_refers_to_is_freed_with_the_next_load(engine, monkeypatch):
    async def fail_with_a_cycle(*_, **__):
        error = StoreError("no Sentinel names a primary")
        raise error

    await train(engine)
    old = weakref.ref(engine.replicas["spam"].classifier)
    with monkeypatch.context() as outage, suppress(StoreError):
        outage.setattr(Counts, "poll", fail_with_a_cycle)
        await engine.sync()
    await engine.refit("spam")
    await engine.sync()
    assert old() is None
