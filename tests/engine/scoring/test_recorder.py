import pytest

from filterd.mail.message import Envelope
from tests.support.engines import open_engine
from tests.support.messages import message

REPLY = b"Subject: Re: Printer\n\n> Does it print now?\nYes, it does.\n"


async def scan_all(engine, count):
    return [(await engine.scan(message("ham", seed), Envelope())).id for seed in range(count)]


async def test_messages_are_recorded_in_the_order_of_their_arrival(engine):
    ids = await scan_all(engine, 67)
    await engine.recorder.flush()
    assert await engine.history.latest_ids(1000) == ids[::-1]


async def test_past_the_bound_the_newest_records_are_dropped_and_counted(engine, monkeypatch):
    monkeypatch.setattr("filterd.engine.scoring.recorder.MAX_WAITING_BYTES", 1)
    ids = await scan_all(engine, 4)
    await engine.recorder.flush()
    assert await engine.history.latest_ids(1000) == ids[:1]
    assert engine.counters.total("history_dropped") == 3


async def test_a_record_that_cannot_be_made_costs_no_other(engine, caplog):
    lost = await engine.scan(REPLY, Envelope(sender=object()))
    ids = await scan_all(engine, 2)
    await engine.recorder.flush()
    assert await engine.history.latest_ids(1000) == ids[::-1]
    assert engine.counters.total("history_dropped") == 1
    assert f"id={lost.id} is not in the history" in caplog.text


@pytest.mark.parametrize(("classifiers", "new_text"), [({}, ""), ({"route": {"labels": ["a", "b"]}}, "Yes, it does.")])
async def test_a_reply_is_split_only_where_a_classifier_reads_it_so(redis_server, classifiers, new_text):
    async with open_engine(redis_server.url, classifiers=classifiers) as engine:
        judgement = await engine.scan(REPLY, Envelope())
        assert (await engine.recall(judgement.id)).excerpt.new_text == new_text
