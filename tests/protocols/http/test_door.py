"""The HTTP door's own work, in plaintext and in TLS: its limits, and refusals that must reach the client."""

import asyncio
import http.client
import socket
from contextlib import asynccontextmanager, closing

import pytest

from filterd.config.doors import HttpConfig
from filterd.protocols.http.door import HttpDoor
from filterd.protocols.http.exchange import Reply
from tests.support.certificates import Certificates
from tests.support.door import until

FLOOD = b"x" * (24 << 20)  # More than the kernel's buffers hold.


async def app(request):
    if request.incoming.path == "/flood":
        return Reply(200, FLOOD)
    if request.method == "PUT":
        return Reply(200, await request.body(100))
    return Reply(413 if request.method == "POST" else 200, b"https" if request.client.is_encrypted else b"http")


@pytest.fixture(params=["http", "https"])
def certificates(request, tmp_path):
    return Certificates(tmp_path) if request.param == "https" else None


async def open_door(certificates, **keys):
    listener = socket.create_server(("127.0.0.1", 0))
    address = listener.getsockname()
    door = HttpDoor(app, HttpConfig(**keys, **(certificates.door_keys if certificates else {})), [].append)
    await door.start(listener)
    return door, address


@asynccontextmanager
async def serving(certificates, **keys):
    door, address = await open_door(certificates, **keys)
    try:
        yield address
    finally:
        await door.drain(0)


def client(address, certificates):
    if certificates:
        return closing(http.client.HTTPSConnection(*address, timeout=30, context=certificates.client()))
    return closing(http.client.HTTPConnection(*address, timeout=30))


async def ask(connection, method, **request):
    """As simple clients do, it reads nothing until it has sent everything."""

    def exchange():
        connection.request(method, "/", **request)
        reply = connection.getresponse()
        return reply.status, reply.read()

    return await asyncio.to_thread(exchange)


async def test_it_speaks_the_configured_scheme_and_keeps_the_connection(certificates):
    async with serving(certificates) as address:
        with client(address, certificates) as connection:
            assert [await ask(connection, "GET") for _ in "12"] == [(200, b"https" if certificates else b"http")] * 2


@pytest.mark.parametrize(
    ("headers", "status"),
    [({}, 413), ({"Connection": "close"}, 413), ({"X-Padding": "x" * (1 << 20)}, 431), ({"Content-Length": "x"}, 400)],
    ids=["kept", "closed", "head", "malformed"],
)
async def test_a_refusal_reaches_a_client_that_is_still_sending(certificates, headers, status):
    async with serving(certificates) as address:
        with client(address, certificates) as connection:
            assert (await ask(connection, "POST", body=FLOOD, headers=headers))[0] == status


async def test_so_does_the_refusal_of_one_connection_too_many(certificates):
    async with serving(certificates, max_connections=1) as address:
        with client(address, certificates) as first, client(address, certificates) as second:
            await ask(first, "GET")
            assert (await ask(second, "POST", body=FLOOD))[0] == 503
            assert (await ask(first, "GET"))[0] == 200


async def test_a_client_that_sends_no_request_or_no_handshake_is_dropped(certificates):
    async with serving(certificates, idle_timeout=0.2) as address, asyncio.timeout(30):
        reader, writer = await asyncio.open_connection(*address)
        assert await reader.read() == b""
        writer.close()


async def test_a_stalled_request_is_told_so(certificates):
    async with serving(certificates, idle_timeout=1) as address, asyncio.timeout(30):
        reader, writer = await asyncio.open_connection(*address, ssl=certificates and certificates.client())
        writer.write(b"GET / HTTP/1.1\r\n")
        assert (await reader.read()).startswith(b"HTTP/1.1 408")
        writer.close()


async def test_a_refused_client_cannot_send_for_ever():
    async def keep_sending(writer):
        while not writer.is_closing():
            writer.write(b"x" * (1 << 16))
            await asyncio.sleep(0.01)

    async with serving(None, idle_timeout=1) as address, asyncio.timeout(30):
        reader, writer = await asyncio.open_connection(*address)
        writer.write(b"GET / HTTP/1.1\r\nX-Padding: ")
        reply, _ = await asyncio.gather(reader.readline(), keep_sending(writer))
        assert reply.startswith(b"HTTP/1.1 431")


async def test_a_drain_answers_a_client_that_has_only_just_connected(certificates, monkeypatch):
    monkeypatch.setattr("filterd.protocols.door.GRACE_SECONDS", 60)
    door, address = await open_door(certificates)
    async with asyncio.timeout(30):
        reader, writer = await asyncio.open_connection(*address)
        await until(lambda: door._arriving or door._clients)
        draining = asyncio.create_task(door.drain(60))
        await asyncio.sleep(0.05)
        assert not draining.done()
        if certificates:
            await writer.start_tls(certificates.client(), server_hostname="localhost")
        writer.write(b"GET / HTTP/1.1\r\n\r\n")
        reply = await reader.read()
        writer.close()
        await draining
    assert reply.startswith(b"HTTP/1.1 200") and b"connection: close" in reply


async def test_a_drain_ends_once_a_slow_reader_has_its_reply():
    door, address = await open_door(None)
    async with asyncio.timeout(30):
        reader, writer = await asyncio.open_connection(*address)
        writer.write(b"GET /flood HTTP/1.1\r\n\r\n")
        await reader.readuntil(b"\r\n\r\n")
        draining = asyncio.create_task(door.drain(60))
        await until(lambda: door.is_draining)
        assert await reader.read() == FLOOD
        writer.close()
        await draining


async def replies_to(*pieces):
    """The status and body of each reply. A piece is sent once the server has said something, or at first."""
    async with serving(None) as address, asyncio.timeout(30):
        reader, writer = await asyncio.open_connection(*address)
        said = b""
        for piece in pieces[:-1]:
            writer.write(piece)
            said += await reader.readuntil(b"\r\n\r\n")
        writer.write(pieces[-1])
        writer.write_eof()
        said += await reader.read()
        writer.close()
    return [(int(reply[:3]), reply.partition(b"\r\n\r\n")[2]) for reply in said.split(b"HTTP/1.1 ")[1:]]


async def test_pipelined_requests_are_answered_in_order():
    plain = b"PUT / HTTP/1.1\r\nContent-Length: 3\r\n\r\none"
    chunked = b"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\ntw\r\n1\r\no\r\n0\r\n\r\n"
    assert await replies_to(plain + b"HEAD / HTTP/1.1\r\n\r\n" + chunked) == [(200, b"one"), (200, b""), (200, b"two")]


@pytest.mark.parametrize("last", [b"GET / HTTP/1.0\r\n\r\n", b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n"])
async def test_a_client_may_have_the_connection_closed(last):
    assert await replies_to(last) == [(200, b"http")]


async def test_a_client_that_asks_first_is_told_to_go_on_only_if_its_body_is_wanted():
    head = b" / HTTP/1.1\r\nExpect: 100-Continue\r\nContent-Length: 3\r\n\r\n"
    assert await replies_to(b"PUT" + head, b"one") == [(100, b""), (200, b"one")]
    assert await replies_to(b"POST" + head, b"") == [(413, b"http")]


async def test_an_offer_to_upgrade_is_passed_over_and_the_body_is_kept():
    request = b"PUT / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 3\r\n\r\none"
    assert await replies_to(request * 2) == [(200, b"one")] * 2


@pytest.mark.parametrize(
    "request_",
    [
        b"PUT / HTTP/1.1\r\nContent-Length: 4\r\n\r\none",
        b"PUT / HTTP/1.1\r\nContent-Length: 3\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        b"CONNECT example.org:25 HTTP/1.1\r\n\r\n",
        b"GET /\xff HTTP/1.1\r\n\r\n",
        b"EHLO mx.example.org\r\n",
    ],
)
async def test_a_request_that_is_cut_short_or_ambiguous_is_refused(request_):
    assert [status for status, _ in await replies_to(request_)] == [400]
