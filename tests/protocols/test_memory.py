"""A message that never ends is freed with its connection. A worker may not collect cycles for a long time."""

import asyncio
import gc
import io
import socket

import pytest

from filterd.protocols.connection import Connection
from filterd.protocols.smtp.server import SmtpServer
from filterd.protocols.spamd.door import SpamdDoor
from tests.support.door import open_door
from tests.support.engines import open_engine

HALF = b"Subject: half of a message that never ends\r\n\r\nHalf"

pytestmark = pytest.mark.usefixtures("without_collector")


def is_in_memory() -> bool:
    buffers = (each for each in gc.get_objects() if type(each) is io.BytesIO and not each.closed)
    return any(HALF in buffer.getvalue() for buffer in buffers)


async def test_a_mail_client_that_stalls(hop):
    async with open_door(hop.url, idle_timeout=0.5) as door:
        client = await door.greeted()
        await client.start_data()
        client.send(HALF)
        await client.talk("S: 421 4.4.2\nS: (closed)")
        assert not is_in_memory()


@pytest.mark.parametrize("ending", ["C: QUIT\nS: 221", "C: WHAT\n" * 5, "C: MAIL FROM:<>\nS: 250"])
async def test_a_mail_session_that_has_ended(tmp_path, ending):
    def count():
        return sum(type(each) in (SmtpServer, Connection) for each in gc.get_objects())

    before = count()
    async with open_door(f"maildir:{tmp_path}") as door:
        client = await door.greeted()
        await client.deliver()
        await client.talk(ending)
        client.writer.close()
        await door.door.drain(30)
    assert count() <= before


@pytest.mark.parametrize("leaves", [False, True])
async def test_a_spamd_client_that_stalls_or_leaves(redis_server, leaves):
    async with open_engine(redis_server.url, spamd={"listen": "127.0.0.1:783", "idle_timeout": 0.5}) as engine:
        door, listener = SpamdDoor(engine), socket.create_server(("127.0.0.1", 0))
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        await door.start(listener)
        writer.write(b"CHECK SPAMC/1.5\r\nContent-length: 1000\r\n\r\n" + HALF)
        if leaves:
            writer.write_eof()
        assert (await reader.read()).startswith(b"SPAMD/1.1 7")
        writer.close()
        await door.drain(30)
        assert not is_in_memory()
