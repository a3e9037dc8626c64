"""What all doors share: a bound on their sockets, and serving a library's protocol."""

import asyncio
import resource
import socket
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import pytest

from filterd.config.doors import DoorConfig, RelayConfig
from filterd.protocols.door import MAX_REFUSED, Door
from filterd.protocols.milter.door import MilterDoor
from filterd.protocols.smtp.door import MailDoor
from filterd.protocols.spamd.door import SpamdDoor
from tests.support.certificates import Certificates
from tests.support.door import until
from tests.support.engines import open_engine

CLIENTS = 100


class Echo(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.transport.write(data)


class EchoDoor(Door):
    async def serve(self, connection):
        await connection.hand_over(Echo())

    def refusal(self, reason):
        return reason.encode()


@asynccontextmanager
async def serving(door):
    listener = socket.create_server(("127.0.0.1", 0))
    await door.start(listener)
    try:
        yield listener.getsockname()
    finally:
        await door.drain(0)


def descriptors():
    return len(list(Path("/dev/fd").iterdir()))


@pytest.mark.parametrize("allowed", [True, False])
@pytest.mark.parametrize("name", ["smtp", "lmtp", "submission", "milter", "spamd", "tls"])
async def test_idle_clients_hold_a_bounded_number_of_descriptors(redis_server, door, tmp_path, caplog, name, allowed):
    keys = {"max_connections": 3, "allow": ["127.0.0.1/32" if allowed else "192.0.2.0/24"]}
    async with open_engine(redis_server.url, milter=keys, spamd=keys) as engine:
        if name == "tls":
            crowded = EchoDoor(name, DoorConfig(**keys), [].append, Certificates(tmp_path).server())
        elif name in ("milter", "spamd"):
            crowded = {"milter": MilterDoor, "spamd": SpamdDoor}[name](engine)
        else:
            config = RelayConfig(next_hop=f"maildir:{tmp_path}", **keys)
            crowded = MailDoor(name, config, max_message_size=1, filter_message=None, count_refusal=[].append)
        crowded.linger = 60
        admitted = 3 if allowed else 0
        with ExitStack() as clients:
            async with serving(crowded) as address:
                before = descriptors() + CLIENTS
                for _ in range(CLIENTS):
                    clients.enter_context(socket.create_connection(address))
                await until(lambda: caplog.text.count("turned away") == CLIENTS - admitted)
                assert descriptors() - before <= admitted + MAX_REFUSED
                assert (await (await door.greeted()).deliver()).startswith("250")


@pytest.mark.parametrize("encrypted", [False, True])
async def test_any_protocol_is_admitted_refused_and_drained(tmp_path, encrypted):
    certificates = Certificates(tmp_path)
    door = EchoDoor("echo", DoorConfig(max_connections=1), [].append, certificates.server() if encrypted else None)
    tls = certificates.client() if encrypted else None
    async with serving(door) as address:
        reader, writer = await asyncio.open_connection(*address, ssl=tls)
        writer.write(b"hello")
        assert await reader.readexactly(5) == b"hello"
        refused, second = await asyncio.open_connection(*address, ssl=tls)
        assert await refused.read(100) == b"too_many_connections"
    assert await reader.read() == b""
    writer.close()
    second.close()


async def test_a_handshake_that_fails_or_is_drained_leaves_no_descriptor(tmp_path):
    door = EchoDoor("echo", DoorConfig(), [].append, Certificates(tmp_path).server())
    before = descriptors()
    async with serving(door) as address:
        _, silent = await asyncio.open_connection(*address)
        reader, plain = await asyncio.open_connection(*address)
        plain.write(b"This is no handshake.\r\n")
        with suppress(ConnectionError):
            await reader.read()
    silent.close()
    plain.close()
    await until(lambda: descriptors() <= before + 1)  # libuv keeps a spare one.


async def test_a_door_accepts_again_once_there_are_descriptors(caplog):
    async with serving(EchoDoor("echo", DoorConfig(), [].append)) as address:
        sock, limits = socket.create_connection(address), resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            await until(lambda: "cannot accept" in caplog.text)
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        reader, writer = await asyncio.open_connection(sock=sock)
        writer.write(b"hello")
        assert await reader.readexactly(5) == b"hello"
        writer.close()
