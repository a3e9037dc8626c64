"""Reaching a store with a password, TLS or Sentinels, and what is said when that fails."""

import asyncio
import signal
from contextlib import asynccontextmanager

import pytest
from pydantic import ValidationError

from filterd.config.schema import Config
from filterd.errors import InvalidInputError, StoreError
from filterd.store.connection import Store
from tests.support.certificates import Certificates
from tests.support.engines import open_engine, read
from tests.support.redis_server import RedisServer, WatchedRedis
from tests.support.site import free_port


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    return Certificates(tmp_path_factory.mktemp("tls"), ["127.0.0.1"])


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, certificates):
    with RedisServer(tmp_path_factory.mktemp("redis"), password="a/secret@#", certificates=certificates) as server:
        yield server


@pytest.fixture(scope="module")
def watched(tmp_path_factory, certificates):
    with WatchedRedis(tmp_path_factory.mktemp("watched"), certificates, replicas=1, sentinels=1) as watched:
        yield watched


@asynccontextmanager
async def opened(url):
    store = Store(url)
    try:
        yield store
    finally:
        await store.close()


async def failure(url):
    async with opened(url) as store:
        with pytest.raises(StoreError) as raised:
            await store.call(["GET", "key"])
    [line] = str(raised.value).splitlines()
    assert "secret" not in line
    return line


async def test_a_password_and_a_verified_certificate(guarded):
    async with opened(guarded.url) as store:
        assert await store.call(["PING"]) == b"PONG"
    assert "refuses the login" in await failure(guarded.url.replace("secret", "secret2"))
    assert "refuses the login" in await failure("rediss://" + guarded.url.partition("@")[2])
    assert "not trusted: " in await failure(guarded.url.partition("?")[0])
    assert "not trusted: Hostname mismatch" in await failure(guarded.url.replace("127.0.0.1", "localhost"))


async def test_a_demoted_primary_says_so_until_it_is_promoted(tmp_path):
    with RedisServer(tmp_path) as server:
        async with open_engine(server.url) as engine:
            server.client.replicaof("127.0.0.1", free_port())
            with pytest.raises(StoreError, match=r"it is a read-only replica, not the primary$"):
                await engine.teacher("spam").learn("ham", read("ham", 1), "postmaster")
            server.client.replicaof("NO", "ONE")
            assert await engine.teacher("spam").learn("ham", read("ham", 1), "postmaster") == "new"


async def test_a_store_that_is_loading_says_so():
    async def loading(reader, writer):
        while request := await reader.read(4096):
            writer.write(b"-LOADING Redis is loading the dataset in memory\r\n" * request.count(b"*"))
        writer.close()

    async with await asyncio.start_server(loading, "127.0.0.1", 0) as server:
        assert "still loading its data" in await failure(f"redis://127.0.0.1:{server.sockets[0].getsockname()[1]}")


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
async def test_a_sentinel_that_is_down_is_passed_over(watched, host):
    async with opened(watched.url.replace("@", f"@{host}:{free_port()},")) as store:
        assert await asyncio.gather(*(store.call(["PING"]) for _ in range(40))) == [b"PONG"] * 40
        assert b" db=1 " in await store.call(["CLIENT", "INFO"])


async def test_each_fault_under_sentinel_is_named(watched):
    assert "check the password" in await failure(watched.url.replace(watched.PASSWORD, "secret2"))
    assert "check sentinel_password" in await failure(watched.url.replace(watched.SENTINEL_PASSWORD, "secret2"))
    assert "no such service" in await failure(watched.url.replace("/mail/", "/post/"))
    assert "not trusted" in await failure(watched.url.partition("&")[0])


async def test_a_full_store_still_confirms_what_was_deleted(watched):
    async with opened(watched.url) as store:
        await store.call(["SET", "key", "value"])
        watched.primary.client.config_set("maxmemory", 1)
        try:
            assert await store.call_all([["DEL", "key"]], durable=True) == [1]
        finally:
            watched.primary.client.config_set("maxmemory", 0)


async def test_a_lesson_is_neither_new_nor_known_until_a_replica_has_it(watched):
    [replica] = watched.replicas
    async with open_engine(watched.url) as engine, open_engine(watched.url) as other:
        assert await engine.teacher("spam").learn("ham", read("ham", 1), "postmaster") == "new"
        replica.process.send_signal(signal.SIGSTOP)
        try:
            for each in (engine, other):
                with pytest.raises(StoreError, match="no replica confirmed"):
                    await each.teacher("spam").learn("ham", read("ham", 2), "postmaster")
        finally:
            replica.process.send_signal(signal.SIGCONT)
        assert await other.teacher("spam").learn("ham", read("ham", 2), "postmaster") == "known"
        assert await other.teacher("spam").ledger.sizes() == {"ham": 2}


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://127.0.0.1:26379",
        "redis+sentinel://127.0.0.1:port/mail",
        "redis+sentinel://127.0.0.1,/mail",
        "redis+sentinel://127.0.0.1/mail/first",
        "redis://user:12#3@127.0.0.1",
        "redis://user:12?3@127.0.0.1",
        "redis+sentinel://user:1[2]3@127.0.0.1/mail",
        "redis+sentinel://127.0.0.1,[::1/mail",
    ],
)
def test_a_url_that_is_malformed_or_ambiguous_is_refused(url):
    with pytest.raises(ValidationError, match="not redis://"):
        Config.model_validate({"store": {"url": url}})


@pytest.mark.parametrize("url", ["rediss://127.0.0.1", "rediss+sentinel://127.0.0.1,[::1]:26380/mail"])
def test_the_authorities_file_starts_at_the_configurations_folder_and_must_exist(url, tmp_path):
    settings = {"store": {"url": f"{url}?ssl_ca_certs=ca.pem"}}
    placed = Config.model_validate(settings, context={"folder": tmp_path}).store.url.get_secret_value()
    with pytest.raises(InvalidInputError, match=r"ssl_ca_certs.*No such file"):
        Store(placed)
    Certificates(tmp_path)
    assert Store(placed).name == url


@pytest.mark.parametrize("turns", range(12))
async def test_a_cancellation_is_never_swallowed(redis_server, turns):
    store = Store(redis_server.url)
    await store.call(["PING"])

    async def poll():
        for _ in range(100):
            await store.call(["PING"])

    polling = asyncio.create_task(poll())
    for _ in range(turns):
        await asyncio.sleep(0)
    polling.cancel()
    await asyncio.wait([polling])
    await store.close()
    assert polling.cancelled()
