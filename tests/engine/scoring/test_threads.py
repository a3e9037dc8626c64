import pytest

from filterd.mail.message import Envelope
from filterd.mail.reader import read_message
from tests.support.engines import open_engine, pass_through, train
from tests.support.messages import message

TEAMS = ["billing", "support", "sales"]


@pytest.fixture
async def desk(redis_server):
    classifiers = {"route": {"labels": TEAMS}, "mood": {"labels": TEAMS, "preset": "sentiment"}}
    async with open_engine(redis_server.url, classifiers=classifiers) as engine:
        for name in classifiers:
            await train(engine, 10, name)
        yield engine


def mail(topic, number, references=(), in_reply_to=None):
    head = f"Message-ID: <{number}@example.org>\r\n"
    if references:
        head += f"References: {' '.join(f'<{each}@example.org>' for each in references)}\r\n"
    if in_reply_to:
        head += f"In-Reply-To: <{in_reply_to}@example.org>\r\n"
    return head.encode() + message(topic, 100 + number)


async def team(desk, raw):
    return (await desk.scan(raw, Envelope())).verdicts["route"].label


async def test_a_reply_stays_with_its_threads_team_as_last_corrected(desk):
    first, second, teacher = mail("billing", 1), mail("support", 3, [1, 2]), desk.teacher("route")
    assert await team(desk, first) == "billing"
    verdicts = (await desk.scan(second, Envelope())).verdicts
    assert (verdicts["route"].label, verdicts["route"].reason, verdicts["mood"].label) == (
        "billing",
        "thread",
        "support",
    )
    await teacher.learn("support", read_message(second), "desk")
    await teacher.learn("sales", read_message(first), "desk")
    assert await team(desk, mail("billing", 4, [1, 2, 3])) == "sales"
    await teacher.forget([read_message(first).id])
    assert await team(desk, mail("billing", 5, [1])) == "support"
    assert await team(desk, mail("sales", 6, [77])) == "sales"


async def test_replies_that_name_only_their_parent_form_one_thread(desk):
    for raw in (mail("billing", 1), mail("support", 2, in_reply_to=1), mail("support", 3, in_reply_to=2)):
        assert await team(desk, raw) == "billing"
    await desk.teacher("route").learn("sales", read_message(mail("billing", 1)), "desk")
    assert await team(desk, mail("support", 4, in_reply_to=3)) == "sales"


async def test_a_message_that_was_only_taught_starts_a_thread(desk):
    await desk.teacher("route").learn("sales", read_message(mail("billing", 1)), "desk")
    assert await team(desk, mail("support", 2, [1])) == "sales"


async def test_a_lesson_that_is_taken_back_does_not_live_on_in_replies(desk):
    first = mail("support", 1)
    assert await team(desk, first) == "support"
    await desk.teacher("route").learn("sales", read_message(first), "agent", "report")
    assert await team(desk, mail("billing", 2, [1])) == "sales"
    await desk.teacher("route").withdraw(read_message(first).id, "agent")
    assert await team(desk, mail("billing", 3, [1, 2])) == "support"


async def test_a_correction_of_the_thread_outranks_a_rule(redis_server):
    rule = {"name": "all", "label": "sales", "has": ["header:message-id"]}
    async with open_engine(redis_server.url, classifiers={"route": {"labels": TEAMS, "rules": [rule]}}) as desk:
        assert await team(desk, mail("support", 1)) == "sales"
        await desk.teacher("route").learn("support", read_message(mail("support", 1)), "desk")
        assert await team(desk, mail("support", 2, [1])) == "support"


async def test_a_second_arrival_adds_the_verdict_of_a_classifier_that_had_not_read_it(redis_server):
    route = {"labels": TEAMS, "recipients": ["desk@example.org"]}
    async with open_engine(redis_server.url, classifiers={"route": route}) as desk:
        await train(desk, 10, "route")
        for recipient in ("lead@example.org", "desk@example.org"):
            id = (await desk.scan(mail("billing", 1), Envelope("", (recipient,), ("",)))).id
        assert await team(desk, mail("sales", 2, [1])) == "billing"
        assert (await desk.history.tally("route")).messages == {("billing", None): 1}
        assert len((await desk.history.find(id)).arrivals) == 2
        await desk.history.erase([id])
        assert not (await desk.history.tally("route")).messages


async def test_a_mark_of_routing_outlasts_a_stop_that_is_not_routed(redis_server):
    route = {"labels": TEAMS, "recipients": ["desk@example.org"], "actions": {"unsure": {"to": "triage@example.org"}}}
    async with open_engine(redis_server.url, classifiers={"route": route}) as desk:
        raw, moved = mail("billing", 1), []
        for recipient in ("desk@example.org", "lead@example.org", "desk@example.org"):
            passed = await pass_through(desk, "smtp", raw, Envelope("", (recipient,), ("",)))
            raw, moved = bytes(passed.copies[0].stamped), [*moved, bool(passed.moves)]
        assert moved == [True, False, False]


@pytest.mark.parametrize("was_seen", [False, True])
async def test_people_who_answer_one_newsletter_are_routed_by_their_own_text(desk, was_seen):
    if was_seen:
        await team(desk, b"List-Unsubscribe: <mailto:leave@example.org>\r\n" + mail("sales", 1))
    first = mail("billing", 2, [1], 1)
    assert await team(desk, first) == "billing"
    await desk.teacher("route").learn("sales", read_message(first), "desk")
    assert await team(desk, mail("support", 3, [1], 1)) == "support"
    assert await team(desk, mail("billing", 4, [1, 3], 3)) == "support"
    assert await team(desk, mail("support", 5, [1], 1).replace(b"sender105", b"sender102")) == "sales"
