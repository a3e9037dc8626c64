import asyncio
import socket
import time

import pytest

from filterd.protocols.line import MAX_UNREAD, Line
from tests.support.door import until

FLOOD = bytes(range(256)) * 40_000  # More than the kernel's buffers hold.


@pytest.fixture
async def pair():
    """A line, and the other end of its socket as streams."""
    ours, theirs = socket.socketpair()
    _, line = await asyncio.get_running_loop().create_unix_connection(Line, sock=ours)
    reader, writer = await asyncio.open_unix_connection(sock=theirs)
    yield line, reader, writer
    line.close()
    writer.transport.abort()


async def test_what_is_not_read_stays_with_the_sender_and_then_comes_whole(pair):
    line, _, writer = pair
    writer.write(FLOOD)
    writer.write_eof()
    await until(lambda: not line.transport.is_reading())
    assert line.unread <= 2 * MAX_UNREAD
    received = b""
    while data := await line.receive():
        received += data
    assert received == FLOOD


async def test_reading_a_small_piece_does_not_let_in_a_large_one(pair):
    line, _, writer = pair
    writer.write(b"x")
    await until(lambda: line.unread)
    line.data_received(FLOOD)
    assert await line.receive() == b"x"
    assert not line.transport.is_reading()


async def test_a_peer_that_is_silent_or_deaf_runs_out_of_time(pair):
    line, *_ = pair
    line.patience = 0.05
    with pytest.raises(TimeoutError):
        await line.receive()
    with pytest.raises(TimeoutError):
        await line.send(FLOOD)


async def test_a_deadline_ends_a_trickle(pair):
    line, _, writer = pair
    line.patience, line.deadline = 60, time.monotonic() + 0.1
    with pytest.raises(TimeoutError):
        while True:
            writer.write(b"x")
            await line.receive()


async def test_what_was_flushed_survives_the_close(pair):
    line, reader, _ = pair
    reading = asyncio.create_task(reader.read())
    line.write(FLOOD)
    await line.flush()
    line.close()
    assert await reading == FLOOD


async def test_writing_to_a_peer_that_has_gone_raises(pair):
    line, _, writer = pair
    writer.transport.abort()
    with pytest.raises(ConnectionResetError):
        while True:
            await line.send(FLOOD)
