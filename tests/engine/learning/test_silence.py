"""The spam classifier's Gibbs pass, from the store and back."""

import random
from contextlib import suppress

import numpy as np
import pytest

from filterd.admin.backup import back_up, restore
from filterd.admin.erasure import erase
from filterd.admin.lessons import LessonFilter, roll_back
from filterd.engine.learning import gibbs_pass as absorb
from filterd.mail.message import Envelope
from filterd.mail.reader import read_message
from filterd.model.spam_gibbs.state import MAX_PER_CAMPAIGN, MAX_PER_SENDER
from filterd.protocols.pipeline import RejectedError
from filterd.store.passes import Passes
from tests.support.engines import assert_consistent, deliver, open_engine, pass_through, train
from tests.support.messages import message, sparse_message, text

TOPICS = ("ham", "spam")
AT_ONCE = {"gibbs": {"settle_time": 0}}
PROBE = read_message(sparse_message("spam", 9000))


def mail(seeds):
    return [sparse_message(topic, seed) for seed in seeds for topic in TOPICS]


def caught(engine, topic):
    verdicts = [engine.classify(read_message(sparse_message(topic, seed))).verdicts for seed in range(5000, 5100)]
    return sum(each["spam"].label == "spam" for each in verdicts)


async def teach_a_little(engine):
    lessons = [(topic, read_message(sparse_message(topic, seed))) for topic in TOPICS for seed in range(15)]
    await engine.teacher("spam").learn_later(lessons, "admin")
    await engine.refit("spam")
    await engine.sync()


async def run_pass(engine):
    report = await engine.gibbs_pass("spam")
    await engine.sync()
    return report


async def absorbed(engine):
    return await Passes(engine.store, "spam").absorbed()


@pytest.fixture
async def engine(redis_server):
    async with open_engine(redis_server.url, **AT_ONCE) as engine:
        await teach_a_little(engine)
        yield engine


async def test_a_pass_changes_verdicts_for_every_replica_and_makes_no_lesson(engine, redis_server):
    before = caught(engine, "spam")
    await deliver(engine, mail(range(100, 500)))
    report = await run_pass(engine)
    assert (report.state, report.pooled, report.held_out, report.beta > 0) == ("finished", 800, 30, True)
    await assert_consistent(engine)
    assert await engine.teacher("spam").ledger.sizes() == {"ham": 15, "spam": 15}
    async with open_engine(redis_server.url) as other:
        assert other.classify(PROBE) == engine.classify(PROBE)
    assert (caught(engine, "spam") > before + 20, caught(engine, "ham")) == (True, 0)
    why = await engine.explain("spam", PROBE)
    assert why.pool != 0
    assert sum(why.fields.values()) + why.bias + why.pool == pytest.approx(why.total)


async def test_a_pass_reads_only_the_mail_that_is_new(engine, monkeypatch):
    await deliver(engine, mail(range(100, 200)))
    await run_pass(engine)
    await deliver(engine, mail(range(195, 210)))
    read, unpack = [], absorb.unpack_excerpt
    monkeypatch.setattr(absorb, "unpack_excerpt", lambda packed: read.append(packed) or unpack(packed))
    report = await run_pass(engine)
    assert (report.pooled, len(read)) == (220, 20 + report.held_out)


async def test_it_estimates_the_report_rate(engine):
    luck, missed, reported = random.Random(0), 0, 0
    spam = [sparse_message("spam", seed) for seed in range(100, 700)]
    await deliver(engine, [sparse_message("ham", seed) for seed in range(100, 700)])
    for raw, verdict in zip(spam, await deliver(engine, spam), strict=True):
        missed += verdict.label != "spam"
        if verdict.label != "spam" and luck.random() < 0.4:
            reported += 1
            await engine.teacher("spam").learn("spam", read_message(raw), "reader@example.org", "report")
    await run_pass(engine)
    report = await run_pass(engine)
    assert (report.report_rate, report.missed) == (
        pytest.approx(reported / missed, abs=0.07),
        pytest.approx(missed, 0.2),
    )


async def test_mail_waits_for_the_settle_time_unless_the_pool_is_too_small_to_keep_it(redis_server):
    async with open_engine(redis_server.url) as engine:
        await teach_a_little(engine)
        await deliver(engine, mail(range(100, 150)))
        assert "gibbs.settle_time" in (await run_pass(engine)).why_not
    async with open_engine(redis_server.url, history={"excerpts_max_size": "40KB"}) as engine:
        await deliver(engine, mail(range(150, 160)))
        assert 0 < (await run_pass(engine)).pooled <= await engine.pool.stored.size()


@pytest.mark.parametrize(
    ("settings", "outcome", "has_silence"),
    [
        ({}, "delivered", [True, True]),
        ({}, "deferred", [False, False]),
        ({}, "refused", [False, False]),
        ({"shadow": True}, "delivered", [False, False]),
        ({"milter": {"reject_spam": True}}, "answered", [True, False]),
        (
            {
                "classifiers": {
                    "spam": {"rules": [{"name": "all", "label": "spam", "has": ["sender:sender0@example.org"]}]}
                }
            },
            "delivered",
            None,
        ),
    ],
)
async def test_only_mail_that_went_where_the_model_sent_it_has_silence(redis_server, settings, outcome, has_silence):
    async with open_engine(redis_server.url, **AT_ONCE, **settings) as engine:
        await train(engine)
        for topic in TOPICS:
            envelope = Envelope("sender0@example.org", ("reader@example.org",), ("",))
            with suppress(RejectedError):
                (await pass_through(engine, "milter", message(topic, 100), envelope)).finish(outcome)
        await engine.recorder.flush()
        await engine.pool.add([read_message(message("ham", 101))])
        await run_pass(engine)
        assert (await absorbed(engine))["is_admitted"].tolist() == [*(has_silence or [False, False]), False]


async def test_a_sender_and_a_campaign_are_capped_across_passes(engine):
    pitch = text("sales", 0, 200)
    for start in 0, 50:
        numbers = range(start, start + 50)
        await deliver(engine, [b"From: Daily <NEWS@example.org>\r\n" + sparse_message("ham", n) for n in numbers])
        await deliver(engine, [message("sales", n, body=f"{n} {pitch}") for n in numbers])
        await run_pass(engine)
    assert (await absorbed(engine))["is_admitted"].sum() == MAX_PER_SENDER + MAX_PER_CAMPAIGN


@pytest.mark.parametrize("batches", [[5000], [2, 8, 30, 60]], ids=["a flood", "a trickle"])
async def test_copies_of_a_spam_in_an_unread_mailbox_do_not_make_it_ham(engine, batches):
    chance, words = random.Random(0), text("sales", 0, 80).split()

    def copy():
        changed = (f"w{chance.randrange(9999)}" if chance.random() < 0.1 else word for word in words)
        return f"From: s{chance.random()}@example.org\r\n\r\n{' '.join(changed)}".encode()

    probe = read_message(copy())
    await deliver(engine, mail(range(100, 200)))
    await run_pass(engine)
    before = engine.classify(probe).verdicts["spam"]
    for size in batches:
        await deliver(engine, [copy() for _ in range(size)], "unread@example.org")
        await run_pass(engine)
    after = engine.classify(probe).verdicts["spam"]
    assert before.label == after.label == "unsure"
    assert after.probabilities == pytest.approx(before.probabilities, abs=0.1)


async def test_a_late_report_takes_the_guess_back(engine):
    await deliver(engine, [sparse_message("ham", seed) for seed in range(100, 140)])
    await run_pass(engine)
    rows = await absorbed(engine)
    assert (rows["step"] > 0).sum() > 20
    for id in rows["id"]:
        await engine.teacher("spam").learn("spam", await engine.recall(id.decode()), "reader", "report")
    await run_pass(engine)
    assert np.abs(engine.replicas["spam"].classifier.guesses.counts).max() < 0.01


async def test_guesses_outlast_a_refit_unless_passes_are_off(engine, redis_server):
    await deliver(engine, mail(range(100, 200)))
    await run_pass(engine)
    guessed = engine.replicas["spam"].classifier.guesses.counts
    await engine.refit("spam")
    assert np.array_equal((await engine.replicas["spam"].sync()).guesses.counts, guessed)
    async with open_engine(redis_server.url, gibbs={"enabled": False}) as other:
        await other.refit("spam")
    assert ((await engine.replicas["spam"].sync()).guesses, len(await absorbed(engine))) == (None, 0)


@pytest.mark.parametrize("a_pass_ran_since", [False, True])
async def test_a_rollback_drops_the_guesses_that_its_lessons_may_have_swayed(engine, a_pass_ran_since):
    await deliver(engine, mail(range(100, 200)))
    await run_pass(engine)
    await engine.teacher("spam").learn("ham", PROBE, "vandal", "report")
    if a_pass_ran_since:
        await run_pass(engine)
    await roll_back(engine, "spam", LessonFilter(author="vandal"))
    assert ((await engine.replicas["spam"].sync()).guesses is None) == a_pass_ran_since


async def test_a_restore_does_not_count_the_pool_twice(engine, tmp_path):
    await deliver(engine, mail(range(100, 200)))
    await run_pass(engine)
    guessed = engine.replicas["spam"].classifier.guesses.counts
    await back_up(engine, tmp_path / "backup")
    await restore(engine, tmp_path / "backup", force=True)
    await run_pass(engine)
    assert np.array_equal(engine.replicas["spam"].classifier.guesses.counts, guessed)


async def test_the_rows_of_mail_go_when_the_pool_is_empty(engine):
    await deliver(engine, mail(range(100, 120)))
    await run_pass(engine)
    await engine.history.erase(await engine.pool.stored.arrivals())
    assert ((await run_pass(engine)).state, len(await absorbed(engine))) == ("skipped", 0)


async def test_erasing_an_address_leaves_no_guess_and_no_record_of_it(engine, redis_server, monkeypatch):
    erase_history = engine.history.erase

    async def let_a_pass_come_first(ids):
        await run_pass(engine)
        await erase_history(ids)

    monkeypatch.setattr(engine.history, "erase", let_a_pass_come_first)
    await deliver(engine, mail(range(100, 120)), "leaver@example.org")
    await engine.teacher("spam").learn("spam", PROBE, "stayer@example.org", "report")
    await engine.teacher("spam").learn("spam", PROBE, "leaver@example.org", "report")
    await run_pass(engine)
    await erase(engine, "leaver@example.org")
    classifier = await engine.replicas["spam"].sync()
    assert (classifier.guesses, len(await absorbed(engine))) == (None, 0)
    assert list(classifier.reputations.by_reporter()) == [("stayer@example.org", 1)]
    assert not redis_server.client.exists("filterd:classifier:spam:changes")
