"""Recipients whose verdicts differ: one copy for each verdict, and who may be rejected."""

from contextlib import asynccontextmanager

import pytest

from filterd.admin.search import search
from filterd.admin.senders import add_sender
from filterd.mail.message import Envelope
from filterd.protocols.milter.door import MilterDoor
from filterd.protocols.pipeline import RejectedError
from filterd.protocols.smtp.door import relay_pipeline
from filterd.rules.rulebook import GTUBE
from tests.support.door import Door
from tests.support.engines import open_engine, train
from tests.support.messages import AUTHSERV_ID, letter
from tests.support.next_hop import DROP, NextHopServer

READER, COLLEAGUE, DESK = "reader@example.org", "colleague@example.org", "desk@example.org"
NEWS, SHOP = "news@letters.example.org", "shop@offers.example.org"
NEWSLETTER, OFFER = letter("ham", 100, NEWS), letter("spam", 100, SHOP, proof="dmarc")


@pytest.fixture
def office(redis_server):
    """The reader has blocked the newsletter, and allowed the shop."""

    @asynccontextmanager
    async def open_office(**spam):
        settings = {"authserv_id": AUTHSERV_ID, "milter": {"reject_spam": True}, "classifiers": {"spam": spam}}
        async with open_engine(redis_server.url, **settings) as engine:
            await train(engine)
            await add_sender(engine, READER, NEWS, is_blocked=True, author="admin")
            await add_sender(engine, READER, SHOP, is_blocked=False, author="admin")
            yield engine

    return open_office


async def relay(engine, hop, protocol, *recipients):
    """The codes that the client hears after the newsletter."""
    async with Door(protocol).serving(hop.url, filter_message=relay_pipeline(engine, protocol).stamp) as door:
        client = await door.greeted()
        await client.talk("C: MAIL FROM:<>\nS: 250" + "".join(f"\nC: RCPT TO:<{each}>\nS: 250" for each in recipients))
        await client.talk("C: DATA\nS: 354")
        client.send(NEWSLETTER + b".\r\n")
        return [int((await client.reply())[:3]) for _ in recipients[: None if protocol == "lmtp" else 1]]


async def at_the_milter(engine, raw, *recipients):
    try:
        [copy] = (await MilterDoor(engine).pipeline.decide(raw, Envelope(recipients=recipients))).copies
    except RejectedError:
        return "rejected"
    return dict(copy.headers)["X-Filterd-Spam"]


@pytest.mark.parametrize("protocol", ["smtp", "lmtp"])
async def test_each_verdict_gets_one_copy_which_tells_nothing_of_the_others(office, protocol):
    async with office() as engine, NextHopServer(protocol) as hop:
        assert set(await relay(engine, hop, protocol, COLLEAGUE, READER, DESK)) == {250}
        await relay(engine, hop, protocol, COLLEAGUE)
        inbox, junk, alone = hop.deliveries
        assert (inbox.recipients, junk.recipients) == ([COLLEAGUE, DESK], [READER])
        assert inbox.data == alone.data and b"X-Filterd-Spam: ham" in inbox.data
        assert b"X-Spam-Flag: YES" in junk.data and junk.data.endswith(NEWSLETTER)


@pytest.mark.parametrize(
    ("answers", "code", "outcomes"),
    [
        (["250 Ok", "550 No"], 451, ["delivered", "refused"]),
        (["550 No", "250 Ok"], 451, ["refused", "delivered"]),
        (["550 No", "452 Full"], 452, ["refused", "deferred"]),
        (["250 Ok", DROP], 451, ["delivered", "deferred"]),
        (["550 No", "550 No"], 550, ["refused", "refused"]),
    ],
)
async def test_smtp_says_250_only_when_the_next_hop_has_every_copy(office, answers, code, outcomes):
    async with office() as engine, NextHopServer() as hop:
        hop.script(".", *answers)
        assert await relay(engine, hop, "smtp", COLLEAGUE, READER) == [code]
        [[arrival]] = [found.arrivals for found in await search(engine, 10)]
        assert [(copy.recipient, copy.verdicts["spam"], copy.outcome) for copy in arrival.copies] == list(
            zip([COLLEAGUE, READER], ["ham", "spam"], outcomes, strict=True)
        )


@pytest.mark.parametrize(
    ("raw", "recipients", "expected"),
    [
        (NEWSLETTER, [READER], "spam"),
        (NEWSLETTER, [READER, COLLEAGUE], "ham"),
        (OFFER, [COLLEAGUE], "rejected"),
        (OFFER, [READER], "ham"),
        (OFFER, [READER, COLLEAGUE], "spam"),
        (letter("spam", 100, SHOP), [READER], "rejected"),
        (OFFER, [COLLEAGUE, "Postmaster"], "spam"),
        (OFFER, ["abuse+tag@example.org"], "spam"),
    ],
    ids=range(8),
)
async def test_only_the_sites_verdict_rejects_and_recipients_who_differ_get_the_sites(
    office, raw, recipients, expected
):
    async with office() as engine:
        assert await at_the_milter(engine, raw, *recipients) == expected


async def test_spam_below_the_reject_threshold_is_tagged_and_the_history_keeps_each_arrival(office):
    async with office(reject_threshold=1 - 1e-15) as engine:
        await engine.scan(OFFER, Envelope(recipients=(READER,)))
        assert await at_the_milter(engine, OFFER, COLLEAGUE) == "spam"
    async with office() as engine:
        await engine.scan(OFFER, Envelope(recipients=(READER,)))
        assert await at_the_milter(engine, OFFER, COLLEAGUE) == "rejected"
        [found] = await search(engine, 10)
        first, second = found.arrivals[-2:]
        assert first.time < second.time
        assert [(copy.verdicts["spam"], copy.outcome) for copy in first.copies + second.copies] == [
            ("ham", "answered"),
            ("spam", "refused"),
        ]


async def test_a_rule_can_name_recipients(office):
    rule = {"name": "offers", "label": "spam", "has": f"sender:{NEWS}", "but_not": "recipient:desk@example.org"}
    async with office(rules=[rule]) as engine:
        assert await at_the_milter(engine, NEWSLETTER, COLLEAGUE) == "rejected"
        assert await at_the_milter(engine, NEWSLETTER, "Desk+eu@example.org") == "ham"
        assert await at_the_milter(engine, NEWSLETTER, DESK, COLLEAGUE) == "spam"


async def test_gtube_is_spam_on_an_untaught_site(engine):
    assert await at_the_milter(engine, letter("ham", 1, NEWS, body=f"A test.\r\n\r\n{GTUBE}"), READER) == "spam"
