"""One person's reports against a sender or a list count for them, and spare its other readers."""

import random
from string import ascii_lowercase

import pytest

from filterd.admin.backup import back_up, restore
from filterd.admin.erasure import erase
from filterd.admin.lessons import LessonFilter, roll_back
from filterd.config.schema import SpamConfig
from filterd.engine import InMemoryClassifier
from filterd.mail.message import Envelope
from filterd.mail.reader import read_message
from tests.engine.people.test_filters import COLLEAGUE, LIST, NEWS, OTHER, READER, got, move
from tests.support.engines import assert_consistent, open_engine
from tests.support.messages import lessons, letter, text

TEMPLATE = " ".join("".join(random.Random(at).choices(ascii_lowercase, k=7)) for at in range(80))


def issue(number, sender=NEWS, *headers):
    """Mostly in words that the site has never met, so that it believes a report."""
    head = "\r\n".join([*headers, f"From: {sender}", f"Subject: Gazette {number}"])
    return f"{head}\r\n\r\n{TEMPLATE} {text('ham', number, 3)}\r\n".encode()


def post(topic, seed):
    return letter(topic, seed, f"member{seed}@example.org", LIST)


def verdict(engine, raw, *recipients, caller=""):
    return engine.classify(read_message(raw), Envelope(recipients=recipients), caller=caller).verdicts["spam"]


async def taken_back(engine, person=COLLEAGUE):
    why = await engine.explain("spam", read_message(issue(2)), person)
    assert why.total == pytest.approx(sum(why.contributions.values()))
    return "lone reports" in why.contributions


async def test_a_colleague_is_spared_on_every_worker_until_a_second_person_agrees(engine, redis_server):
    await move(engine, "spam", issue(1))
    async with open_engine(redis_server.url) as worker:
        assert got(engine, issue(2), COLLEAGUE)[0] == got(worker, issue(2), COLLEAGUE)[0] != "spam"
    assert got(engine, issue(2, OTHER), COLLEAGUE) == ("spam", None)
    assert [await taken_back(engine), await taken_back(engine, READER)] == [True, False]
    await move(engine, "spam", issue(3), "Reader")
    assert await taken_back(engine)
    await move(engine, "spam", issue(4), "third@example.org")
    assert got(engine, issue(2), COLLEAGUE) == ("spam", None)
    await assert_consistent(engine)


@pytest.mark.parametrize(("author", "caller"), [("gateway", "gateway"), ("spamd:Amavis", "spamd:amavis")])
async def test_a_shared_authors_reports_count_for_all_mail_that_it_checks(engine, author, caller):
    await move(engine, "spam", issue(1, NEWS, LIST), author)
    later = issue(2, OTHER, LIST).replace(TEMPLATE.encode(), " ".join(TEMPLATE.split()[::-1]).encode())
    for recipients in (), (READER,), (READER, COLLEAGUE):
        assert verdict(engine, later, *recipients, caller=caller).label == "spam"
        assert verdict(engine, later, *recipients, caller="another").label != "spam"


async def test_users_of_spamd_are_not_several_people_who_agree(engine):
    for number, user in enumerate(("reader", "third"), 10):
        await move(engine, "spam", issue(number), f"spamd:{user}")
    assert [await taken_back(engine, each) for each in (COLLEAGUE, READER, "third")] == [True, False, False]


async def test_a_refit_and_a_restore_keep_colleagues_spared(engine, redis_server, tmp_path):
    await move(engine, "spam", issue(1))
    await engine.refit("spam")
    await back_up(engine, tmp_path / "backup")
    redis_server.client.flushall()
    await restore(engine, tmp_path / "backup", force=True)
    await engine.sync()
    assert await taken_back(engine) and got(engine, issue(2), COLLEAGUE)[0] != "spam"
    await assert_consistent(engine)


async def test_a_rollback_and_an_erasure_leave_the_other_reporter_alone_and_then_nobody(engine):
    for person in READER, "third@example.org":
        await move(engine, "spam", issue(1), person)
    assert not await taken_back(engine)
    await roll_back(engine, None, LessonFilter(READER))
    await engine.sync()
    assert await taken_back(engine)
    await erase(engine, "third@example.org")
    await engine.sync()
    assert not await taken_back(engine) and got(engine, issue(2), COLLEAGUE)[0] != "spam"
    await assert_consistent(engine)


async def test_spam_that_came_through_a_list_does_not_junk_the_list(engine):
    for seed in range(100, 104):
        await move(engine, "spam", post("spam", seed))
    assert got(engine, post("ham", 200)) == ("ham", None)


async def test_three_reports_junk_a_list_that_the_site_is_unsure_of(engine):
    for seed in 100, 101, 102:
        await move(engine, "spam", issue(seed, f"member{seed}@example.org", LIST))
    assert [got(engine, issue(200, OTHER, LIST), each)[0] == "spam" for each in (READER, COLLEAGUE)] == [True, False]


async def test_three_reports_junk_a_list_on_an_untaught_site(redis_server):
    async with open_engine(redis_server.url) as engine:
        for seed in 100, 101, 102:
            await move(engine, "spam", post("ham", seed))
        assert got(engine, post("ham", 200)) == ("spam", "list")


def test_the_classifier_in_memory_does_the_same_and_a_gibbs_pass_changes_nothing():
    model = InMemoryClassifier(SpamConfig(min_ham=10, min_spam=10))
    model.learn_all((label, read_message(raw)) for label, raw in lessons(30))
    for raw in issue(1), *(post("spam", seed) for seed in range(100, 104)):
        model.learn("spam", read_message(raw), READER)
    for step in model.learn_from_silence, model.refit, model.learn_from_silence:
        for number in range(2, 12):
            model.classify(read_message(issue(number)), COLLEAGUE)
        step()
        labels = [model.classify(read_message(issue(20)), each)[0].label for each in (READER, COLLEAGUE)]
        assert labels[0] == "spam" != labels[1]
    assert model.classify(read_message(post("ham", 200)), READER)[0].label == "ham"
