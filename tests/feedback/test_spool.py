import asyncio
import logging
import os
import subprocess
import time
from contextlib import asynccontextmanager, suppress
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.errors import FrozenError, InvalidInputError, StoreError
from filterd.feedback import spool as spooling
from filterd.feedback.spool import Spool, learn_from_spool_forever
from filterd.importers.spool import parse_report
from filterd.store.ledger import Freeze, write_freeze
from tests.support.dovecot import DEPLOY
from tests.support.engines import open_engine, read
from tests.support.messages import message
from tests.support.redis_server import RedisServer

ticks = count()


def written(*words, raw):
    return b"".join(f"{word}\0".encode() for word in (len(words), *words)) + raw


def leave(folder, name, content, age=600):
    """Each is newer than the one before, whatever its name."""
    (folder / name).write_bytes(content)
    backdate(folder / name, age)


def backdate(path, age=600):
    when = time.time() - age + next(ticks) / 100
    os.utime(path, (when, when), follow_symlinks=False)


def report(folder, name, author, label, seed):
    leave(folder, name, written(author, "spam", label, raw=message("spam", seed)))


async def taught(engine, seed, name="spam"):
    lesson = (await engine.teacher(name).ledger.lessons()).get(read("spam", seed).id)
    return lesson and (lesson.label, lesson.author, lesson.rank)


def waiting(folder):
    return sorted(path.name for path in folder.iterdir())


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)


@asynccontextmanager
async def learning(engine):
    task = asyncio.create_task(learn_from_spool_forever(engine))
    yield
    assert not task.done()
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task


async def test_the_last_move_stands(engine, tmp_path):
    for name, label in zip("cab", ("spam", "spam", "ham"), strict=True):
        report(tmp_path, name, "reader", label, 1)
    report(tmp_path, "z", "reader", "ham", 2)
    report(tmp_path, "y", "reader", "spam", 2)
    await Spool(engine, tmp_path).learn_waiting()
    assert await taught(engine, 1) == ("ham", "reader", "report")
    assert await taught(engine, 2) == ("spam", "reader", "report")
    assert waiting(tmp_path) == []


async def test_a_folder_that_is_no_label_is_ignored_quietly(redis_server, tmp_path, caplog):
    async with open_engine(redis_server.url, classifiers={"route": {"labels": ["Billing", "Sales"]}}) as engine:
        leave(tmp_path, "a", written("reader", "spam", "ham", "route", "billing", raw=message("spam", 1)))
        leave(tmp_path, "b", written("reader", "spam", "ham", "route", "archive", raw=message("spam", 2)))
        await Spool(engine, tmp_path).learn_waiting()
        assert (await taught(engine, 1, "route"))[0] == "Billing"
        assert await taught(engine, 2, "route") is None
        assert (await taught(engine, 2))[0] == "ham"
    assert waiting(tmp_path) == caplog.messages == []


async def test_a_classifier_that_is_not_configured_is_logged(engine, tmp_path, caplog):
    leave(tmp_path, "a", written("reader", "route", "billing", "spam", "ham", raw=message("spam", 1)))
    await Spool(engine, tmp_path).learn_waiting()
    assert "unknown classifier 'route'" in caplog.text
    assert (await taught(engine, 1))[0] == "ham"


async def test_reports_outlast_a_freeze(engine, tmp_path):
    spool = Spool(engine, tmp_path)
    report(tmp_path, "a", "reader", "spam", 1)
    await write_freeze(engine.store, Freeze("postmaster", 0))
    with pytest.raises(FrozenError):
        await spool.learn_waiting()
    assert waiting(tmp_path) == ["a"]
    await write_freeze(engine.store, None)
    await spool.learn_waiting()
    assert await taught(engine, 1)


async def test_an_author_past_the_limit_waits_and_holds_up_nobody(redis_server, tmp_path, monkeypatch):
    async with open_engine(redis_server.url, learning={"rate_limit": 1}) as engine:
        spool = Spool(engine, tmp_path)
        for seed, author in enumerate(("busy", "busy", "Busy", "reader")):
            report(tmp_path, str(seed), author, "spam", seed)
        await spool.learn_waiting()
        assert waiting(tmp_path) == ["1", "2"]

        redis_server.client.config_resetstat()
        await spool.learn_waiting()
        assert redis_server.client.info("commandstats").keys() == {"cmdstat_config|resetstat"}

        redis_server.client.delete("filterd:rate:busy")
        clock = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: clock() + spooling.LONGEST_HOLD)
        await spool.learn_waiting()
        assert waiting(tmp_path) == ["2"]


async def test_it_outlasts_a_missing_folder_and_a_store_that_is_away(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(spooling, "REST_AFTER_FAULT", 0.01)
    folder = tmp_path / "spool"
    with RedisServer(tmp_path) as server:
        async with open_engine(server.url, spool={"path": folder}) as engine, learning(engine):
            await until(lambda: "No such file" in caplog.text)
            server.kill()
            folder.mkdir()
            report(folder, "a", "reader", "spam", 1)
            await until(lambda: "unavailable" in caplog.text)
            with pytest.raises(StoreError):
                await Spool(engine, folder).learn_waiting()
            assert waiting(folder) == ["a"]
            server.start()
            await until(lambda: not waiting(folder))
            assert await taught(engine, 1)
    assert caplog.text.count("No such file") == 1


async def test_what_can_never_be_learned_is_named_and_blocks_nothing(redis_server, tmp_path, caplog):
    folder = tmp_path / "spool"
    folder.mkdir()
    report(tmp_path, "outside", "reader", "spam", 2)
    (folder / "link").symlink_to(tmp_path / "outside")
    os.mkfifo(folder / "fifo")
    (folder / "folder").mkdir()
    for path in folder.iterdir():
        backdate(path)
    leave(folder, "large", written("reader", "spam", "spam", raw=message("spam", 3) + b"x" * 100_000))
    leave(folder, "bare\nmail", message("spam", 4, body="confidential"))
    leave(folder, "empty", written("reader", "spam", "spam", raw=b""))
    report(folder, "author", "two\nlines", "spam", 5)
    names = waiting(folder)
    report(folder, "good", "reader", "spam", 1)

    async with open_engine(redis_server.url, max_message_size=1000) as engine:
        spool = Spool(engine, folder)
        await spool.learn_waiting()
        assert list(await engine.teacher("spam").ledger.lessons()) == [read("spam", 1).id]
        assert all(ascii(name) in caplog.text for name in names)
        assert "confidential" not in caplog.text
        caplog.clear()
        await spool.learn_waiting()
    assert caplog.messages == []
    assert waiting(folder) == ["folder"]
    assert (tmp_path / "outside").exists()


async def test_leftovers_expire_and_a_draft_is_not_read(engine, tmp_path, caplog):
    content = written("reader", "spam", "spam", raw=message("spam", 1))
    leave(tmp_path, ".being-written", content)
    leave(tmp_path, ".abandoned", content, age=2 * spooling.DRAFT_LIFE)
    leave(tmp_path, "ancient", content, age=2 * spooling.REPORT_LIFE)
    with caplog.at_level(logging.WARNING):
        await Spool(engine, tmp_path).learn_waiting()
    assert waiting(tmp_path) == [".being-written"]
    assert len(caplog.messages) == 2
    assert await taught(engine, 1) is None


@pytest.mark.parametrize("text", ["reader", "-n", "%s\\0 $(echo a) `b` *", "../../up", 'büro\'s "desk"'])
def test_the_script_keeps_any_name_as_text(tmp_path, text):
    script = (DEPLOY / "dovecot/filterd/bin/filterd-report").read_text()
    raw = b"Subject: nul\r\n\r\n\0\xff no line end"
    command = ["/bin/sh", "-c", script.replace("/var/spool/filterd/reports", str(tmp_path)), "filterd-report"]
    subprocess.run([*command, text, "route", f"{text}\n"], input=raw, env={}, check=True)
    [path] = tmp_path.iterdir()
    assert parse_report(path.read_bytes()) == (text, {"route": f"{text}\n"}, raw)
    assert path.stat().st_mode & 0o777 == 0o640


@given(st.sampled_from([b"", b"3\0", b"5\0"]), st.lists(st.binary(max_size=8)))
def test_any_bytes_are_a_report_or_refused(start, parts):
    content = start + b"\0".join(parts)
    with suppress(InvalidInputError):
        found = parse_report(content)
        assert content.endswith(found.raw)
        assert found.author.isprintable()
