"""What the client hears for each thing that an SMTP or LMTP next hop may do."""

import asyncio
import socket

import pytest

from filterd.protocols.relay import relay
from tests.support.door import HELLO, STAMP, Door, open_door, until
from tests.support.next_hop import DROP, HANG, NextHopServer

DEFERRED_FROM_THE_START = """
    C: MAIL FROM:<sales@example.org>
    C: RCPT TO:<reader@example.org>
    C: DATA
    S: 451 4.4.
    S: 451 4.4.
    S: 451 4.4.
"""
THREE_RECIPIENTS = """
    C: MAIL FROM:<sales@example.org>
    C: RCPT TO:<billing@example.org>
    C: RCPT TO:<support@example.org>
    C: RCPT TO:<reader@example.org>
    C: DATA
    S: 250
"""


@pytest.fixture
async def lmtp_hop():
    async with NextHopServer("lmtp", extensions=["8BITMIME", "PIPELINING"]) as hop:
        yield hop


async def test_a_next_hop_that_is_down_defers(caplog):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"smtp://127.0.0.1:{not_listening.getsockname()[1]}"
        async with open_door(url) as door:
            await (await door.greeted()).talk("C: XFORWARD IDENT=4F+0A2A\nS: 250" + DEFERRED_FROM_THE_START)
    assert door.refusals == ["next_hop_down"]
    [line] = caplog.messages
    assert line.startswith(f"deferred queue_id=4F?2A: next hop {url}: ") and "refused" in line


@pytest.mark.parametrize(
    ("step", "answer"),
    [
        ("greeting", "554 5.3.2 No service"),
        ("greeting", "421 4.3.2 Busy"),
        ("greeting", "* OK IMAP4rev1 ready"),
        ("greeting", "220 ready\r\n250 and eager"),
        ("greeting", DROP),
        ("EHLO", "550 5.7.1 Go away"),
        ("MAIL", "530 5.7.0 Must issue a STARTTLS command first"),
        ("MAIL", "221 2.0.0 Bye"),
        ("MAIL", "421 4.3.2 Closing"),
        ("MAIL", DROP),
    ],
)
async def test_a_next_hop_that_will_not_start_defers_until_it_recovers(door, hop, step, answer):
    hop.script(step, answer)
    client = await door.greeted()
    await client.talk(DEFERRED_FROM_THE_START)
    assert (await client.deliver()).startswith("250")


@pytest.mark.parametrize(("spoken", "configured"), [("smtp", "lmtp"), ("lmtp", "smtp")])
async def test_a_next_hop_of_the_other_protocol_defers(spoken, configured):
    async with NextHopServer(spoken) as hop, open_door(f"{configured}://127.0.0.1:{hop.port}") as door:
        await (await door.greeted()).talk(DEFERRED_FROM_THE_START)


@pytest.mark.parametrize("step", ["greeting", "EHLO", "MAIL", "RCPT"])
async def test_a_slow_next_hop_defers(hop, step):
    hop.script(step, HANG)
    async with open_door(hop.url, next_hop_timeout=0.1) as door:
        client = await door.greeted()
        client.send(b"MAIL FROM:<>\r\nRCPT TO:<reader@example.org>\r\n")
        await client.reply()
        await client.talk("S: 451 4.4.1")


async def test_a_next_hop_that_never_acknowledges_defers(hop, caplog):
    hop.script(".", HANG)
    async with open_door(hop.url, next_hop_timeout=0.5) as door:
        assert (await (await door.greeted()).deliver()).startswith("451 4.4.1")
    assert door.outcomes == ["deferred"]
    assert "no answer within 0.5 s" in caplog.text


@pytest.mark.parametrize("interruption", [b"", b"250 Ok, before the end\r\n"])
async def test_a_next_hop_that_stops_reading_never_gets_the_final_dot(interruption):
    given_up, received = asyncio.Event(), asyncio.get_running_loop().create_future()

    async def stall(reader, writer):
        for reply in (b"220", b"250", b"250", b"250"):
            writer.write(reply + b"\r\n")
            await reader.readline()
        writer.write(b"354\r\n")
        await reader.readline()
        writer.write(interruption)
        await given_up.wait()
        received.set_result(await reader.read())
        writer.close()

    listener = socket.create_server(("127.0.0.1", 0))
    url = f"smtp://127.0.0.1:{listener.getsockname()[1]}"
    async with await asyncio.start_server(stall, sock=listener), open_door(url, next_hop_timeout=0.5) as door:
        assert (await (await door.greeted()).deliver(HELLO * 1_000_000)).startswith("451 4.4.1")
        given_up.set()
        assert b"\r\n.\r\n" not in await received


async def test_a_next_hop_that_leads_back_to_another_worker_is_noticed_at_once():
    worker = Door()
    sibling = Door(listener=worker.listener.dup())
    url = f"smtp://127.0.0.1:{worker.port}"
    async with worker.serving(url), sibling.serving(url):
        await (await worker.greeted()).talk("C: MAIL FROM:<>\nS: 451 4.4.6")
    assert worker.refusals + sibling.refusals == ["next_hop_down"]


async def test_another_filter_may_be_the_next_hop(door, hop):
    async with open_door(f"smtp://127.0.0.1:{door.port}") as front:
        await (await front.greeted()).deliver()
    assert hop.deliveries[0].data == STAMP + STAMP + HELLO


async def test_refusals_reach_the_client_as_they_are(door, hop):
    hop.script("MAIL", "553 5.1.8 Unknown domain")
    hop.script("RCPT", "550-5.1.1 No such\r\n550 5.1.1 user", "450 4.2.1 Not\rnow")
    client = await door.greeted()
    await client.talk("C: MAIL FROM:<>\nS: 553 5.1.8 Unknown domain" + THREE_RECIPIENTS)
    assert await client.reply() == "550-5.1.1 No such\n550 5.1.1 user"
    await client.talk("S: 450 4.2.1 Not?now\nS: 250\nS: 354\nC: .\nS: 250")
    assert hop.deliveries[0].recipients == ["reader@example.org"]
    assert door.envelopes[0].recipients == ("reader@example.org",)


async def test_a_line_dropped_between_recipients_defers_them_all(door, hop):
    hop.script("RCPT", "250 Ok", DROP)
    await (await door.greeted()).talk(THREE_RECIPIENTS + "S: 250\nS: 451\nS: 451\nS: 451")
    assert door.refusals == ["next_hop_down"]


@pytest.mark.parametrize(
    ("step", "answer", "reply", "outcome"),
    [
        ("DATA", "452 4.3.1 Disk full", "452 4.3.1 Disk full", "deferred"),
        ("DATA", "554 5.7.1 No", "554 5.7.1 No", "refused"),
        ("DATA", "250 Ok", "451 4.4.1", "deferred"),
        ("DATA", "354 Go ahead\r\n250 Ok before it has the message", "451 4.4.1", "deferred"),
        (".", "451 4.3.0 Queue file write error", "451 4.3.0 Queue file write error", "deferred"),
        (".", "550 5.7.1 Content rejected", "550 5.7.1 Content rejected", "refused"),
        (".", "354 More", "451 4.4.1", "deferred"),
        (".", "Segmentation fault", "451 4.4.1", "deferred"),
        (".", DROP, "451 4.4.1", "deferred"),
    ],
)
async def test_only_the_next_hops_250_is_a_delivery(door, hop, step, answer, reply, outcome):
    hop.script(step, answer)
    client = await door.greeted()
    assert (await client.deliver()).startswith(reply)
    assert (await client.deliver()).startswith("250")
    assert door.outcomes == [outcome, "delivered"]
    assert len(hop.deliveries) == 1


async def test_a_next_hop_without_extensions_gets_none(door, hop):
    hop.script("EHLO", "502 Not implemented")
    await (await door.greeted()).talk("""
        C: XFORWARD ADDR=192.0.2.1
        C: MAIL FROM:<> SIZE=1 BODY=8BITMIME SMTPUTF8 RET=FULL
        C: RCPT TO:<reader@example.org> NOTIFY=NEVER
        S: 250
        S: 250
        S: 250
    """)
    assert hop.commands == ["EHLO [127.0.0.1]", "HELO [127.0.0.1]", "MAIL FROM:<>", "RCPT TO:<reader@example.org>"]


@pytest.mark.parametrize("extensions", [["XFORWARD ADDR"], ["xforward addr", "pipelining"]])
async def test_a_refused_xforward_does_not_hold_up_the_mail(extensions):
    async with NextHopServer(extensions=extensions) as hop, open_door(hop.url) as door:
        hop.script("XFORWARD", "550 5.7.0 Not authorized")
        client = await door.greeted()
        await client.talk("C: XFORWARD ADDR=192.0.2.1 IDENT=4F2A\nS: 250")
        assert (await client.deliver()).startswith("250")
    assert hop.deliveries[0].xforward == ["XFORWARD ADDR=192.0.2.1"]


async def test_clients_share_a_connection_to_the_next_hop(door, hop, monkeypatch):
    monkeypatch.setattr(relay, "POOL_IDLE_SECONDS", 60)
    for _ in range(3):
        await (await door.greeted()).deliver()
    assert (len(hop.deliveries), hop.connections) == (3, 1)


async def test_messages_at_the_same_time_keep_their_own_replies_and_bytes(door, hop):
    async def send(number):
        client = await door.greeted()
        return [await client.deliver(b"%d %d\r\n" % (number, turn)) for turn in range(5)]

    assert await asyncio.gather(*map(send, range(20))) == [["250 2.0.0 Ok: queued"] * 5] * 20
    assert len({delivery.data for delivery in hop.deliveries}) == 100


@pytest.mark.parametrize("staleness", ["closed", "spoke", DROP, "421 4.4.2 Timeout", "554 Too many messages"])
async def test_a_stale_connection_is_replaced_unseen(door, hop, staleness):
    client = await door.greeted()
    await client.deliver()
    if staleness == "closed":
        await hop.drop_connections()
    elif staleness == "spoke":
        hop.say("250 Ok, to nothing")
        await client.talk("C: NOOP\nS: 250")
    else:
        hop.script("MAIL", staleness)
    assert (await client.deliver()).startswith("250")
    assert (len(hop.deliveries), hop.connections, door.refusals) == (2, 2, [])


@pytest.mark.parametrize("protocol", ["smtp", "lmtp"])
@pytest.mark.parametrize("farewell", ["closed", "spoke", DROP, "421 4.4.2 Timeout"])
async def test_a_next_hop_that_tires_of_a_slow_upload_is_given_the_envelope_again(protocol, farewell):
    async with NextHopServer(protocol) as hop, open_door(hop.url, "lmtp") as door:
        hop.script("RCPT", "550 5.1.1 No such user")
        hop.script(".", "250 First", "452 Second")
        client = await door.greeted()
        await client.talk("C: XFORWARD IDENT=4F2A\nS: 250" + THREE_RECIPIENTS + "S: 550\nS: 250\nS: 250\nS: 354")
        if farewell == "closed":
            await hop.drop_connections()
        elif farewell == "spoke":
            hop.say("421 4.4.2 Timeout")
        else:
            hop.script("DATA", farewell)
        await client.talk(f"C: Hello.\nC: .\nS: 250 First\nS: {'452 Second' if protocol == 'lmtp' else '250 First'}")
    [delivery] = hop.deliveries
    assert delivery.recipients == ["support@example.org", "reader@example.org"]
    assert (delivery.xforward, delivery.data) == (["XFORWARD IDENT=4F2A"], STAMP + b"Hello.\r\n")
    assert door.outcomes == ["delivered"]


@pytest.mark.parametrize(("step", "answer"), [("MAIL", "550 No"), ("RCPT", "550 No"), ("DATA", DROP)])
async def test_the_envelope_is_given_again_only_once_and_must_be_taken_whole(door, hop, step, answer):
    client = await door.greeted()
    await client.start_data()
    hop.script("DATA", DROP)
    hop.script(step, answer)
    await client.talk("C: .\nS: 451 4.4.1")
    assert (hop.deliveries, hop.connections, door.outcomes) == ([], 2, ["deferred"])


@pytest.mark.parametrize("limit", ["POOL_IDLE_SECONDS", "POOL_LIFE_SECONDS"])
async def test_pooled_connections_expire(door, hop, monkeypatch, limit):
    monkeypatch.setattr(relay, "POOL_IDLE_SECONDS", 60)
    monkeypatch.setattr(relay, limit, 0)
    await (await door.greeted()).deliver()
    await until(lambda: not hop.open_connections)
    assert hop.commands[-1] == "QUIT"


async def test_an_abandoned_transaction_leaves_nothing_for_the_next(door, hop):
    client = await door.greeted()
    await client.talk("C: MAIL FROM:<>\nC: RCPT TO:<billing@example.org>\nC: RSET\n" + "S: 250\n" * 3)
    await client.deliver()
    assert hop.deliveries[0].recipients == ["reader@example.org"]


async def test_smtp_to_lmtp_takes_one_recipient_a_transaction(lmtp_hop):
    lmtp_hop.script("RCPT", "550 5.1.1 No such user")
    async with open_door(lmtp_hop.url) as door:
        client = await door.greeted()
        await client.talk(THREE_RECIPIENTS + "S: 550\nS: 250\nS: 452 4.5.3\nS: 354\nC: .\nS: 250")
    assert lmtp_hop.deliveries[0].recipients == ["support@example.org"]


@pytest.mark.parametrize(
    ("answers", "replies", "outcome"),
    [
        (["552 Over quota", "250 Saved", "450 Locked"], ["552 Over quota", "250 Saved", "450 Locked"], "delivered"),
        (["250 Saved", DROP], ["250 Saved", "451", "451"], "delivered"),
        (["550 No", "450 Locked", "550 No"], ["550", "450", "550"], "deferred"),
        (["550 No"] * 3, ["550"] * 3, "refused"),
    ],
)
async def test_lmtp_to_lmtp_gives_each_recipient_its_own_reply(lmtp_hop, answers, replies, outcome):
    lmtp_hop.script(".", *answers)
    async with open_door(lmtp_hop.url, "lmtp") as door:
        client = await door.greeted()
        await client.talk(THREE_RECIPIENTS + "S: 250\n" * 3 + "S: 354\nC: .")
        await client.talk("".join(f"S: {reply}\n" for reply in replies) + "C: QUIT\nS: 221")
    assert door.outcomes == [outcome]


@pytest.mark.parametrize(("line", "reply"), [("short", "250 2.0.0 Ok: queued"), ("past the size limit", "552")])
async def test_lmtp_repeats_a_single_reply_for_each_accepted_recipient(hop, line, reply):
    hop.script("RCPT", "550 5.1.1 No such user")
    async with open_door(hop.url, "lmtp", max_message_size=10) as door:
        client = await door.greeted()
        await client.talk("C: EHLO mx.example.org\nS: 500" + THREE_RECIPIENTS + "S: 550\nS: 250\nS: 250\nS: 354")
        await client.talk(f"C: {line}\nC: .\nS: {reply}\nS: {reply}\nC: QUIT\nS: 221")
