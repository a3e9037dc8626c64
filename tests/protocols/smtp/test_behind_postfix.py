"""The door between two services of a real Postfix."""

import asyncio
import re
from contextlib import asynccontextmanager

import aiosmtplib
import pytest

from filterd.mail.message import Envelope
from tests.support.door import STAMP, Door
from tests.support.next_hop import NextHopServer
from tests.support.postfix import needs_postfix, private_postfix

pytestmark = needs_postfix

BODY = b".profile\r\n.\r\n" + b"x" * 100_000 + b"\r\ncaf\xc3\xa9\r\n"
MESSAGE = b"Subject: awkward\r\n\r\n" + BODY
RECIPIENTS = ("billing+eu@example.org", "почта@example.org")


@asynccontextmanager
async def site(protocol="smtp"):
    door = Door(protocol)
    async with NextHopServer() as sink:
        with private_postfix(filter_port=door.port, sink_port=sink.port, protocol=protocol) as postfix:
            yield postfix, door, sink


async def send(port):
    async with aiosmtplib.SMTP(hostname="127.0.0.1", port=port, local_hostname="client.example.org") as client:
        options = {"mail_options": ["SMTPUTF8", "BODY=8BITMIME", "ENVID=Ab+2Bc"], "rcpt_options": ["NOTIFY=NEVER"]}
        _, reply = await client.sendmail("sales@example.org", RECIPIENTS, MESSAGE, **options)
    return re.search(r"queued as (\w+)", reply)[1]


def assert_intact(delivery):
    assert STAMP in delivery.data
    assert delivery.data.partition(b"\r\n\r\n")[2] == BODY
    assert delivery.recipients == list(RECIPIENTS)
    assert "ENVID=Ab+2Bc" in delivery.mail and "NOTIFY=NEVER" in delivery.rcpts[0]


@pytest.mark.parametrize("protocol", ["smtp", "lmtp"])
async def test_after_the_queue(protocol):
    async with site(protocol) as (postfix, door, sink), door.serving(postfix.next_hop):
        queue_id = await send(postfix.port)
        [delivery] = await sink.wait_for(1)
        await asyncio.to_thread(postfix.wait_for_log, f"orig_queue_id={queue_id}")
    assert_intact(delivery)
    assert door.envelopes == [Envelope("sales@example.org", RECIPIENTS, RECIPIENTS, queue_id, "127.0.0.1")]


async def test_before_the_queue():
    async with site() as (postfix, door, sink), door.serving(postfix.next_hop):
        await send(postfix.proxy_port)
        [delivery] = await sink.wait_for(1)
    assert_intact(delivery)


async def test_mail_waits_in_the_queue_while_the_next_hop_will_not_serve():
    async with site() as (postfix, door, _), NextHopServer() as hop, door.serving(hop.url):
        hop.script("greeting", "554 5.3.2 No service")
        await send(postfix.port)
        await asyncio.to_thread(postfix.wait_for_log, "status=deferred")
        async with asyncio.timeout(30):
            while not hop.deliveries:  # A flush is lost if it comes before the message is back in the deferred queue.
                postfix.flush()
                await asyncio.sleep(0.2)
        assert "status=bounced" not in postfix.log
    assert_intact(hop.deliveries[0])
