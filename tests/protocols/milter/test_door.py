import asyncio

import pytest

from filterd.engine.scoring.routing import Move
from filterd.mail.message import Envelope
from filterd.mail.reader import read_message
from filterd.protocols.milter.edits import recipient_edits
from filterd.protocols.smtp.paths import MailPath
from tests.support.door import until
from tests.support.engines import open_engine, pass_through, train
from tests.support.messages import message
from tests.support.milter import edited, offer, open_milter, packet, transaction, words

CONTINUE, TEMPFAIL = (b"c", b""), (b"t", b"")
FORGED = (
    b"x-spam-flag: NO\r\nX-Spam-Level: *\r\nX-Filterd-Spam:\r\n ham\r\nX-SPAM-FLAG: NO\r\n"
    b"Comments: one\r\nComments: two\rX-Filterd-Spam: ham\r\n"
)
SPAM = message("spam", 100)
TAGGING = {"classifiers": {"spam": {"subject_tag": "[SPAM]"}}}


@pytest.mark.parametrize("settings", [{}, {"shadow": True, "milter": {"reject_spam": True}} | TAGGING, TAGGING])
async def test_a_message_ends_up_as_it_would_by_smtp(redis_server, settings):
    no_subject = SPAM.replace(b"Subject", b"Comments")
    folded = SPAM.replace(b"Subject:", b"Subject:\r\n =?utf-8?q?caf=C3=A9?=\r\n\t")
    async with open_engine(redis_server.url, **settings) as engine, open_milter(engine) as (_, connect):
        await train(engine)
        server = await connect()
        for raw in (SPAM, FORGED + SPAM, FORGED + message("ham", 100), no_subject, folded, SPAM + b"x" * 300_000):
            replies = await server.exchange(transaction(raw))
            assert replies[-1] == CONTINUE
            assert edited(raw, replies) == bytes(
                (await pass_through(engine, "smtp", raw, Envelope())).copies[0].stamped
            )


async def test_the_history_has_the_envelope(engine):
    async with open_milter(engine) as (_, connect):
        await (await connect()).exchange(transaction(SPAM))
    await engine.recorder.flush()
    [envelope] = (await engine.history.find(read_message(SPAM).id)).arrivals
    assert (envelope.queue_id, envelope.client, envelope.recipients) == ("4Q7", "192.0.2.7", ("reader@example.org",))


async def test_a_server_that_adds_the_space_after_the_colon_is_sent_none(engine):
    async with open_milter(engine) as (_, connect):
        server = await connect(offer(steps=0xFFFFF))
        assert (b"i", b"\0\0\0\0X-Filterd-Spam\0unsure\0") in await server.exchange(transaction(SPAM))


def test_a_team_gets_one_copy_and_the_original_address_is_kept_for_notices():
    recipients = [MailPath("help@example.org", {"NOTIFY": "NOTIFY=NEVER"}), MailPath("info@example.org", {})]
    moves = dict.fromkeys((0, 1), Move("route/billing", "billing@example.org"))
    deletions = words(b"-", b"<help@example.org>") + words(b"-", b"<info@example.org>")
    addition = words(b"2", b"<billing@example.org>", b"NOTIFY=NEVER ORCPT=rfc822;help@example.org")
    assert recipient_edits(recipients, moves) == addition + deletions
    assert recipient_edits([*recipients, MailPath("Billing@example.org", {})], moves) == deletions
    assert recipient_edits(recipients, {0: Move("route/billing", "help@example.org", "Billing")}) == b""


async def test_a_broken_large_or_stalled_request_fails_for_now_and_harms_no_other(redis_server):
    settings = {"max_message_size": 10_000, "milter": {"listen": "127.0.0.1:10027", "idle_timeout": 1}}
    async with open_engine(redis_server.url, **settings) as engine, open_milter(engine) as (_, connect):
        stalled, broken, usual = [await connect() for _ in range(3)]
        stalled.writer.write(transaction(SPAM)[:-20])
        assert await broken.exchange(b"\xff\xff\xff\xff") == [TEMPFAIL]
        assert await broken.exchange(b"") == []
        [(command, text)] = await usual.exchange(transaction(SPAM + b"x" * 10_000))
        assert (command, text[:9]) == (b"y", b"451 4.3.4")
        assert (await usual.exchange(transaction(SPAM)))[-1] == CONTINUE
        assert await stalled.exchange(b"") == [TEMPFAIL]
        assert engine.counters.total(("refusals", "milter", "too_large")) == 1


async def test_a_fault_of_ours_fails_for_now_and_logs_no_text(engine, monkeypatch, caplog):
    monkeypatch.setattr("filterd.protocols.milter.door.header_edits", lambda head, **_: int(head))
    async with open_milter(engine) as (_, connect):
        assert await (await connect()).exchange(transaction(SPAM)) == [TEMPFAIL]
    assert "ValueError" in caplog.text and "sender100" not in caplog.text


async def test_a_client_that_is_not_listed_is_turned_away(redis_server):
    settings = {"milter": {"allow": ["192.0.2.0/24"]}}
    async with open_engine(redis_server.url, **settings) as engine, open_milter(engine) as (_, connect):
        assert (await connect()).welcome == [TEMPFAIL]


async def test_a_drain_lets_a_message_under_way_finish(engine):
    async with open_milter(engine) as (door, connect):
        idle, busy = await connect(), await connect(offer() + transaction(SPAM).removesuffix(packet(b"E")))
        draining = asyncio.create_task(door.drain(30))
        assert await idle.exchange(b"") == []
        assert (await busy.exchange(packet(b"E")))[-1] == CONTINUE
        await until(draining.done)
