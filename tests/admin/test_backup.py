import asyncio
import itertools
import stat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.admin.backup import back_up, restore
from filterd.errors import InvalidInputError, StoreError
from filterd.mail.reader import read_message
from filterd.store import backup_file
from tests.support.engines import assert_consistent, counts_of, deliver, open_engine, read, synced_tokens, train
from tests.support.messages import sparse_message

ROUTE = {"classifiers": {"route": {"labels": ["billing", "support", "sales"], "preset": "short-text"}}}


@pytest.fixture
async def engine(redis_server):
    async with open_engine(redis_server.url, gibbs={"settle_time": 0}) as engine:
        yield engine


async def test_a_restore_gives_back_the_very_lessons_verdicts_and_tokens(engine, redis_server, tmp_path):
    def sparse(seeds):
        return [(topic, read_message(sparse_message(topic, seed))) for topic in ("ham", "spam") for seed in seeds]

    teacher, probe = engine.teacher("spam"), read_message(sparse_message("spam", 9000))
    await teacher.learn_later(sparse(range(15)), "postmaster")
    await engine.refit("spam")
    await engine.sync()
    await deliver(engine, [sparse_message(topic, seed) for seed in range(100, 120) for topic in ("ham", "spam")])
    assert (await engine.gibbs_pass("spam")).beta
    for label, author in (("ham", "first"), ("spam", "second")):
        await teacher.learn(label, read("sales", 1), author, "report")
    _, token = await (await synced_tokens(engine)).add("desk", "report")
    lessons, verdict = await teacher.ledger.lessons(), engine.classify(probe)
    assert (await back_up(engine, tmp_path / "backup")).lessons == {"spam": 31}
    assert (stat.S_IMODE((tmp_path / "backup").stat().st_mode), len(list(tmp_path.iterdir()))) == (0o600, 1)
    redis_server.client.flushall()
    await restore(engine, tmp_path / "backup", force=False)
    await engine.sync()
    await assert_consistent(engine)
    assert (await teacher.ledger.lessons(), engine.classify(probe)) == (lessons, verdict)
    assert (await synced_tokens(engine)).caller(token.encode()).name == "desk"


async def test_restoring_over_lessons_needs_force_and_revives_no_token(engine, tmp_path):
    await train(engine)
    await (await synced_tokens(engine)).add("leaked", "admin")
    await back_up(engine, tmp_path / "backup")
    saved, teacher = counts_of(engine).copy(), engine.teacher("spam")
    await (await synced_tokens(engine)).revoke("leaked")
    await teacher.forget([read("ham", 0).id, read("ham", 1).id])
    await teacher.learn("ham", read("ham", 1, to="other@example.org"), "desk")
    for message in (read("ham", 2), read("sales", 1)):
        await teacher.learn("spam", message, "desk")
    with pytest.raises(InvalidInputError, match="has 40 lessons: give --force"):
        await restore(engine, tmp_path / "backup", force=False)
    assert (await restore(engine, tmp_path / "backup", force=True)).tokens == []
    await assert_consistent(engine)
    assert np.array_equal(counts_of(engine), saved)


async def test_a_backup_taken_while_lessons_arrive_is_of_one_instant(engine, redis_server, tmp_path):
    taught = []

    async def teach_on():
        async with open_engine(redis_server.url) as other:
            for seed in itertools.count():
                taught.append(read("sales", seed).id)
                await other.teacher("spam").learn("spam", read("sales", seed), "desk")

    teaching = asyncio.create_task(teach_on())
    while len(taught) < 5:
        await asyncio.sleep(0.01)
    await back_up(engine, tmp_path / "backup")
    teaching.cancel()
    ids = {each.id for each in backup_file.read(tmp_path / "backup")[1]}
    assert len(ids) >= 4
    assert ids == set(taught[: len(ids)])


async def test_classifiers_that_the_configuration_lacks_are_saved_and_restored(engine, redis_server, tmp_path):
    async with open_engine(redis_server.url, **ROUTE) as routing:
        await train(routing, 6, "route")
        await back_up(engine, tmp_path / "backup")
        redis_server.client.flushall()
        assert (await restore(engine, tmp_path / "backup", force=False)).lessons == {"route": 18, "spam": 0}
        assert (await routing.refit("route")).lessons == 18


async def test_a_failed_backup_leaves_the_earlier_one_and_no_other_file_is_overwritten(engine, tmp_path, monkeypatch):
    await back_up(engine, tmp_path / "backup")
    earlier = (tmp_path / "backup").read_bytes()

    async def fail(*_):
        raise StoreError("away")

    monkeypatch.setattr(engine.store, "read_together", fail)
    with pytest.raises(StoreError):
        await back_up(engine, tmp_path / "backup")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]
    (tmp_path / "filterd.toml").write_text("workers = 1")
    with pytest.raises(InvalidInputError, match="is not a backup"):
        await back_up(engine, tmp_path / "filterd.toml")


@pytest.fixture(scope="module")
def saved(shared_redis, tmp_path_factory):
    async def save():
        async with open_engine(shared_redis.url) as engine:
            await train(engine, 3)
            await back_up(engine, path)

    shared_redis.client.flushall()
    path = tmp_path_factory.mktemp("saved") / "backup"
    asyncio.run(save())
    return path


@given(st.floats(0, 1, exclude_max=True), st.sampled_from(["flip", "cut", "insert"]))
def test_any_damage_is_refused(saved, share, damage):
    whole = saved.read_bytes()
    at = int(share * len(whole))
    rest = {"flip": bytes([whole[at] ^ 0x80]) + whole[at + 1 :], "cut": b"", "insert": b"\r" + whole[at:]}[damage]
    saved.with_name("damaged").write_bytes(whole[:at] + rest)
    with pytest.raises(InvalidInputError, match="cannot be restored, and nothing was changed"):
        backup_file.read(saved.with_name("damaged"))


def test_a_later_format_is_named(saved):
    saved.with_name("later").write_bytes(saved.read_bytes().replace(b"format 2", b"format 3", 1))
    with pytest.raises(InvalidInputError, match="has format 3, and this release reads format 2"):
        backup_file.read(saved.with_name("later"))


async def test_an_empty_store_does_not_replace_a_backup_that_has_lessons(engine, redis_server, tmp_path):
    await back_up(engine, tmp_path / "backup")
    await back_up(engine, tmp_path / "backup")
    await train(engine, 2)
    await back_up(engine, tmp_path / "backup")
    redis_server.client.flushall()
    with pytest.raises(InvalidInputError, match="has no lessons"):
        await back_up(engine, tmp_path / "backup")
    assert len(backup_file.read(tmp_path / "backup")[1]) == 4
