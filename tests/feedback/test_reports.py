"""Reports of spam and ham count as far as they are believed."""

from collections import Counter

import pytest

from filterd.admin.lessons import LessonFilter, list_lessons, roll_back
from filterd.engine.learning import bulk
from filterd.engine.learning.precedence import MAX_CHAIN
from filterd.mail.message import Envelope
from filterd.mail.reader import read_message
from tests.support.engines import assert_consistent, open_engine, read, train
from tests.support.messages import message, text


@pytest.fixture
async def teacher(engine):
    await train(engine, 40)
    return engine.teacher("spam")


def verdict(engine, message, *recipients, caller=""):
    found = engine.classify(message, Envelope(recipients=recipients), caller=caller).verdicts["spam"]
    return found.label, found.reason


def increment(engine, message):
    return engine.replicas["spam"].classifier.increments[message.id]


async def test_a_report_decides_a_copy_for_its_author_alone(engine, teacher):
    good = read("ham", 100)
    assert await teacher.learn("spam", good, "Reader@example.org", "report") == "new"
    assert verdict(engine, good, "reader@EXAMPLE.org") == ("spam", "lesson")
    assert verdict(engine, good, caller="reader@example.org") == ("spam", "lesson")
    for others in (), ("colleague@example.org",), ("reader@example.org", "colleague@example.org"):
        assert verdict(engine, good, *others) == ("ham", None)


async def test_a_plausible_report_counts_nearly_in_full_at_once(engine, teacher):
    novel = read_message(b"Subject: Zebra quota\r\n\r\nxylophone vortex quiz jumble")
    await teacher.learn("spam", novel, "admin")
    ruled = increment(engine, novel).mass
    await teacher.forget([novel.id])
    await teacher.learn("spam", novel, "reader", "report")
    assert 0.85 * ruled < increment(engine, novel).mass <= ruled


@pytest.mark.parametrize(("topic", "label"), [("ham", "spam"), ("spam", "ham")])
@pytest.mark.parametrize("seeds", [range(100, 130), range(30)], ids=["new mail", "mail from the folders"])
async def test_one_persons_wrong_moves_change_no_verdict_and_are_named(engine, teacher, topic, label, seeds):
    for seed in seeds:
        await teacher.learn(label, read(topic, seed), "reader@example.org", "report")
    assert (await engine.replicas["spam"].state()).contradictions == len(seeds)
    for _ in "straight after", "after a refit":
        assert {verdict(engine, read(topic, seed)) for seed in range(200, 250)} == {(topic, None)}
        status = (await engine.status()).classifiers["spam"]
        [doubted] = status.doubted
        assert (doubted.author, doubted.reports, doubted.believed < 0.05) == ("reader@example.org", 30, True)
        assert "reports by 'reader@example.org'" in status.advice[0]
        await assert_consistent(engine)
        await engine.refit("spam")
        await engine.sync()
    await roll_back(engine, "spam", LessonFilter(author="reader@example.org"))
    assert (await engine.status()).classifiers["spam"].doubted == []
    await assert_consistent(engine)


@pytest.mark.parametrize(
    ("authors", "label"),
    [(["a", "b", "c", "d", "e"], "spam"), (["a", "A", "a"], "ham"), ([f"spamd:{name}" for name in "abcde"], "ham")],
)
async def test_only_different_people_add_up(engine, teacher, authors, label):
    phish = read_message(message("ham", 100, body=text("ham", 100, 25) + " " + text("billing", 100, 40)))
    assert verdict(engine, phish)[0] == "ham"
    for author in authors:
        await teacher.learn("spam", phish, author, "report")
    assert (increment(engine, phish).mass > 1900) == (label == "spam")
    await assert_consistent(engine)


@pytest.mark.parametrize("size", [1, 2, bulk.BULK_FROM])
@pytest.mark.parametrize("rank", ["report", "ruling"])
async def test_a_bulk_learn_overturns_nobody(engine, teacher, size, rank):
    phish = read_message(message("sales", 100, body=text("ham", 100, 4) + " " + text("billing", 100, 40)))
    await teacher.learn("spam", phish, "reader", rank)
    inbox = [("ham", phish), *(("ham", read("ham", 100 + seed)) for seed in range(size - 1))]
    expected = Counter(outranked=1, new=size - 1)
    assert await engine.learn_many("spam", inbox, "admin", dry_run=True) == (expected, 0)
    assert await engine.learn_many("spam", inbox, "admin") == (expected, 0)
    await assert_consistent(engine)
    assert (increment(engine, phish).label, verdict(engine, phish, "reader")) == (1, ("spam", "lesson"))


async def test_taking_back_one_report_leaves_the_others(engine, teacher):
    offer = read("sales", 1)
    for label, author in ("spam", "a"), ("spam", "b"), ("ham", "c"):
        await teacher.learn(label, offer, author, "report")
    assert [verdict(engine, offer, person) for person in "ac"] == [("spam", "lesson"), ("ham", "lesson")]
    assert await teacher.withdraw(offer.id, "a") == "known"
    assert set(increment(engine, offer).claims.reports) == {"b", "c"}
    await assert_consistent(engine)


async def test_a_refit_gives_a_plainly_misfiled_lesson_little_say(engine, teacher):
    misfiled, ruled = read("spam", 100), read("ham", 100)
    await teacher.learn_later([("ham", misfiled)], "admin")
    await teacher.learn("spam", ruled, "admin")
    await engine.refit("spam")
    await engine.sync()
    assert increment(engine, misfiled).mass < increment(engine, ruled).mass / 2
    assert verdict(engine, misfiled) == ("ham", "lesson")
    await teacher.learn("ham", misfiled, "admin")
    assert increment(engine, misfiled).mass == increment(engine, ruled).mass


async def test_spamds_users_are_listed_and_rolled_back_as_one(engine, teacher):
    for user in range(40):
        await teacher.learn("spam", read("ham", 100), f"spamd:{user}", "report")
    [listed] = await list_lessons(engine, "spam", LessonFilter(author="spamd:"), None)
    assert len(listed.replaced) == MAX_CHAIN - 1
    assert (await roll_back(engine, "spam", LessonFilter(author="spamd:"))).forgotten == 1


async def test_a_router_believes_its_desk(redis_server):
    async with open_engine(redis_server.url, classifiers={"route": {"labels": ["billing", "support"]}}) as engine:
        await train(engine, 10, "route")
        await engine.teacher("route").learn("support", read("billing", 100), "agent", "report")
        assert engine.classify(read("billing", 100)).verdicts["route"].label == "support"
