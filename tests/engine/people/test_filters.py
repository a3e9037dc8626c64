"""What a person's moves and sent mail decide, for them and for nobody else."""

import asyncio
import time

import pytest

from filterd.admin.backup import back_up, restore
from filterd.admin.erasure import erase
from filterd.admin.lessons import LessonFilter, roll_back
from filterd.admin.senders import add_sender, list_senders, remove_sender
from filterd.engine.people.entries import MAX_ENTRIES
from filterd.errors import InvalidInputError, NotFoundError
from filterd.feedback import sent_mail
from filterd.mail.message import Envelope
from filterd.mail.reader import read_message
from filterd.model.personal import Kind
from tests.support.engines import open_engine, pass_through, train
from tests.support.messages import AUTHSERV_ID, letter, text

READER, COLLEAGUE = "reader@example.org", "colleague@example.org"
NEWS, SHOP, OTHER = "news@letters.example.org", "shop@offers.example.org", "other@elsewhere.example.org"
LIST = "List-Id: Talk <talk.lists.example.org>"


async def move(engine, label, raw, person=READER):
    await engine.teacher("spam").learn(label, read_message(raw), person, "report")


async def send(engine, to, *headers, user=READER, sender=READER):
    raw = letter("ham", 1, READER, "Message-ID: <1@example.org>", *headers)
    (await pass_through(engine, "milter", raw, Envelope(sender, (to,), user=user))).finish("answered")
    await asyncio.gather(*sent_mail._waiting)


def got(engine, raw, person=READER):
    verdict = engine.classify(read_message(raw), Envelope(recipients=(person,))).verdicts["spam"]
    return verdict.label, verdict.personal


async def test_a_junked_sender_goes_to_junk_for_that_person_alone_and_on_every_worker(engine, redis_server):
    first, later = letter("ham", 100, NEWS), letter("ham", 101, NEWS)
    async with open_engine(redis_server.url) as worker:
        await move(engine, "spam", first)
        await worker.sync()
        for each in engine, worker:
            assert [got(each, first), got(each, later)] == [("spam", "message"), ("spam", "sender")]
            assert got(each, first, COLLEAGUE) == got(each, later, COLLEAGUE) == ("ham", None)
    await move(engine, "ham", later, COLLEAGUE)
    assert got(engine, letter("ham", 102, NEWS)) == ("spam", "sender")


@pytest.mark.parametrize("proof", ["dmarc", "dkim"])
async def test_a_rescue_trusts_the_sender_only_with_proof(engine, proof):
    await move(engine, "ham", letter("spam", 100, SHOP, proof=proof))
    assert got(engine, letter("spam", 101, SHOP, proof=proof)) == ("ham", "sender")
    assert got(engine, letter("spam", 101, SHOP, proof=proof), COLLEAGUE) == ("spam", None)
    assert got(engine, letter("spam", 101, SHOP)) == ("spam", None)
    for forger in SHOP, OTHER:
        assert got(engine, letter("spam", 100, forger, body=text("spam", 100) + " sign in")) == ("spam", None)


async def test_a_rescue_without_proof_follows_the_content_and_ends_a_block(engine):
    await move(engine, "spam", letter("ham", 100, SHOP))
    await move(engine, "ham", letter("spam", 100, SHOP))
    assert got(engine, letter("spam", 100, OTHER, body=text("spam", 100) + " again")) == ("ham", "near copy")
    assert got(engine, letter("spam", 101, SHOP, proof="dmarc")) == ("spam", None)
    assert got(engine, letter("ham", 101, SHOP)) == ("ham", None)


async def test_junking_a_forgery_spares_the_proven_sender_even_where_the_words_are_the_same(engine):
    await move(engine, "spam", letter("ham", 100, NEWS))
    for seed in 100, 101:
        assert got(engine, letter("ham", seed, NEWS, proof="dmarc")) == ("ham", None)
        assert got(engine, letter("ham", seed, NEWS))[0] == "spam"


@pytest.mark.parametrize("poster", ["member{}@example.org", "talk@lists.example.org"])
async def test_a_list_is_junked_by_the_third_report_until_a_rescue(engine, poster):
    def post(seed):
        return letter("ham", seed, poster.format(seed), LIST, "List-Post: <mailto:talk@lists.example.org>")

    for seed in 100, 101, 102:
        assert got(engine, post(200))[1] is None
        await move(engine, "spam", post(seed))
    assert (got(engine, post(200)), got(engine, post(200), COLLEAGUE)) == (("spam", "list"), ("ham", None))
    await move(engine, "ham", post(200))
    assert got(engine, post(201))[1] is None


@pytest.mark.parametrize(("topic", "there"), [("ham", "spam"), ("spam", "ham")])
async def test_moving_a_message_back_undoes_the_move_and_moving_it_again_redoes_it(engine, topic, there):
    first, later = (letter(topic, seed, NEWS, proof="dmarc") for seed in (100, 101))
    for label, expected in (there, "sender"), (topic, None), (topic, None), (there, "sender"):
        await move(engine, label, first)
        assert (got(engine, first), got(engine, later)) == ((label, "message"), (label, expected))


async def test_withdrawing_or_forgetting_a_report_takes_it_out_of_the_filter(engine):
    first, teacher = letter("ham", 100, NEWS), engine.teacher("spam")
    for undo in lambda id: teacher.withdraw(id, READER), lambda id: teacher.forget([id]):
        await move(engine, "spam", first)
        await undo(read_message(first).id)
        assert got(engine, first) == ("ham", None)


async def test_a_ruling_and_an_ordered_rule_outrank_a_report(redis_server):
    rules = [{"name": "blocked", "label": "spam", "has": f"sender:{SHOP}"}]
    async with open_engine(redis_server.url, authserv_id=AUTHSERV_ID, classifiers={"spam": {"rules": rules}}) as engine:
        blocked, ruled = letter("ham", 1, SHOP, proof="dmarc"), letter("ham", 2, NEWS)
        await move(engine, "ham", blocked)
        await move(engine, "spam", ruled)
        await engine.teacher("spam").learn("ham", read_message(ruled), "admin")
        assert [got(engine, blocked), got(engine, ruled)] == [("spam", None), ("ham", None)]
        assert got(engine, letter("ham", 3, NEWS)) == ("spam", "sender")  # Though the site is untaught.


async def test_a_correspondent_is_trusted_with_proof_and_is_not_stored_by_name(engine, redis_server):
    await send(engine, "Shop+orders@offers.example.org")
    assert got(engine, letter("spam", 100, SHOP, proof="dkim")) == ("ham", "correspondent")
    assert got(engine, letter("spam", 100, SHOP)) == ("spam", None)
    assert got(engine, letter("spam", 100, SHOP, proof="dkim"), COLLEAGUE) == ("spam", None)
    assert b"offers" not in b"".join(redis_server.client.hvals("filterd:people:entries"))
    await move(engine, "spam", letter("spam", 101, SHOP, proof="dkim"))
    await send(engine, SHOP, "Subject: Unsubscribe")
    assert got(engine, letter("ham", 102, SHOP, proof="dkim")) == ("spam", "sender")


async def test_a_forward_makes_no_correspondent_but_its_recipient_may_reply(engine):
    await send(engine, SHOP, "Subject: Fwd: offer")
    answers = "In-Reply-To: <1@example.org>"
    assert got(engine, letter("spam", 100, SHOP, answers, proof="dmarc")) == ("ham", "reply")
    for raw in (
        letter("spam", 100, SHOP, proof="dmarc"),
        letter("spam", 100, SHOP, answers),
        letter("spam", 100, OTHER, answers, proof="dmarc"),
    ):
        assert got(engine, raw) == ("spam", None)


@pytest.mark.parametrize(
    ("header", "options"),
    [
        ("Auto-Submitted: auto-replied", {}),
        ("Precedence: bulk", {}),
        ("Subject: Re: [SPAM] offer", {}),
        ("To: shop", {"sender": ""}),
        ("To: shop", {"user": ""}),
    ],
)
async def test_automatic_and_unauthenticated_mail_makes_nobody_trusted(engine, header, options):
    await send(engine, SHOP, header, **options)
    assert got(engine, letter("spam", 100, SHOP, "In-Reply-To: <1@example.org>", proof="dmarc")) == ("spam", None)


@pytest.mark.parametrize(
    ("people", "author", "same", "other"),
    [
        ({}, "Reader", "READER+news@example.org", COLLEAGUE),
        ({}, READER, "Reader+a@Example.org", "reader@other.example.org"),
        ({"domains": ["example.org"]}, "reader", READER, "reader@other.example.org"),
        ({"domains": ["example.org", "mail.example.org"]}, READER, "reader@mail.example.org", COLLEAGUE),
        ({"aliases": {"desk@example.org": "reader"}}, "reader", "Desk+eu@example.org", COLLEAGUE),
        ({}, "spamd:reader", READER, COLLEAGUE),
    ],
)
async def test_one_person_has_many_names(redis_server, people, author, same, other):
    async with open_engine(redis_server.url, people=people) as engine:
        await move(engine, "spam", letter("ham", 100, NEWS), author)
        later = letter("ham", 101, NEWS)
        assert (got(engine, later, same), got(engine, later, other)) == (("spam", "sender"), ("unsure", None))


async def test_one_persons_names_are_not_several_people_who_agree(engine):
    raw = letter("ham", 100, NEWS)
    for author in "reader", READER, "Reader+again@example.org":
        await move(engine, "spam", raw, author)
    assert len(engine.replicas["spam"].classifier.increments[read_message(raw).id].claims.reports) == 1


async def test_a_login_and_its_address_undo_each_others_moves(engine):
    await move(engine, "spam", letter("ham", 100, NEWS), "reader")
    await move(engine, "ham", letter("ham", 100, NEWS), READER)
    assert got(engine, letter("ham", 101, NEWS)) == ("ham", None)


async def test_rolling_back_a_move_back_under_another_name_brings_back_the_first_move(redis_server):
    async with open_engine(redis_server.url, people={"domains": ["example.org"]}) as engine:
        await move(engine, "spam", letter("ham", 100, NEWS))
        between = time.time()
        await move(engine, "ham", letter("ham", 100, NEWS))
        assert (await roll_back(engine, None, LessonFilter("Reader", since=between))).restored == 1
        assert got(engine, letter("ham", 101, NEWS)) == ("spam", "sender")


async def test_a_recipient_rule_names_a_person_or_the_domain_that_was_written_to(redis_server):
    rule = {"name": "closed", "label": "spam", "has_any": ["recipient:desk@example.net", "recipient:example.org"]}
    people = {"domains": ["example.org", "example.net", "example.com"]}
    async with open_engine(redis_server.url, people=people, classifiers={"spam": {"rules": [rule]}}) as engine:
        found = [
            got(engine, letter("ham", 1, NEWS), to)[0] for to in ("desk@example.com", READER, "reader@example.net")
        ]
        assert found == ["spam", "spam", "unsure"]


async def test_an_admin_lists_adds_and_removes_senders(engine):
    async def listed():
        return [
            (each.sender, each.state, each.source)
            for each in (await list_senders(engine, "Reader@example.org")).senders
        ]

    await move(engine, "spam", letter("ham", 100, NEWS))
    await add_sender(engine, READER, "@Offers.example.org", is_blocked=False, author="admin")
    await add_sender(engine, READER, f"Other <{OTHER}>", is_blocked=True, author="admin")
    assert await listed() == [
        (OTHER, "blocked", "admin"),
        ("offers.example.org", "allowed", "admin"),
        (NEWS, "blocked", "report"),
    ]
    assert got(engine, letter("ham", 101, OTHER, proof="dmarc")) == ("spam", "sender")
    assert got(engine, letter("spam", 101, SHOP, proof="dmarc")) == ("ham", "sender")
    assert got(engine, letter("spam", 101, SHOP)) == ("spam", None)
    for sender in NEWS, OTHER:
        await remove_sender(engine, READER, sender)
        assert got(engine, letter("ham", 101, sender)) == ("ham", None)
    assert await listed() == [("offers.example.org", "allowed", "admin")]
    with pytest.raises(NotFoundError):
        await remove_sender(engine, READER, OTHER)
    with pytest.raises(InvalidInputError):
        await add_sender(engine, READER, "two words", is_blocked=True, author="admin")


async def test_explain_shows_the_personal_contribution(engine):
    await move(engine, "spam", letter("ham", 100, NEWS))
    later = read_message(letter("ham", 101, NEWS))
    why = await engine.explain("spam", later, READER)
    assert (why.favoured, why.verdict.personal) == ("spam", "sender")
    assert why.contributions["personal"] > why.total == pytest.approx(sum(why.contributions.values()))
    assert "personal" not in (await engine.explain("spam", later, COLLEAGUE)).contributions


async def test_a_rollback_takes_an_authors_reports_and_correspondents_even_if_their_lessons_were_evicted(engine):
    for person in READER, COLLEAGUE:
        await move(engine, "spam", letter("ham", 100, NEWS), person)
    await send(engine, SHOP)
    await engine.teacher("spam").revise([read_message(letter("ham", 100, NEWS)).id], lambda _: ("forgotten", None))
    assert (await roll_back(engine, None, LessonFilter(READER))).personal == 3
    assert (await engine.people.entries(READER))[1] == []
    assert got(engine, letter("ham", 101, NEWS), COLLEAGUE) == ("spam", "sender")


async def test_erasing_an_address_takes_its_filter_and_its_place_in_others_but_not_a_namesakes(engine, redis_server):
    await move(engine, "spam", letter("ham", 100, NEWS), "news")
    await move(engine, "spam", letter("ham", 101, OTHER), "news")
    await send(engine, NEWS)
    await move(engine, "spam", letter("ham", 102, OTHER), COLLEAGUE)
    assert (await erase(engine, NEWS)).personal == 3
    assert (await erase(engine, COLLEAGUE)).personal == 1
    assert got(engine, letter("ham", 103, OTHER), "news") == ("spam", "sender")
    stored = b"".join(redis_server.client.hvals("filterd:people:entries"))
    assert b"letters" not in stored and b"colleague" not in stored


async def test_a_restore_brings_back_each_filter_as_it_was_on_every_worker(engine, redis_server, tmp_path):
    await move(engine, "spam", letter("ham", 100, NEWS))
    await send(engine, SHOP)
    await back_up(engine, tmp_path / "backup")
    for is_lost in False, True:
        if is_lost:
            redis_server.client.flushall()
        await move(engine, "spam", letter("ham", 100, OTHER), COLLEAGUE)
        async with open_engine(redis_server.url) as command:
            await restore(command, tmp_path / "backup", force=True)
        await engine.sync()
        assert got(engine, letter("ham", 101, NEWS)) == ("spam", "sender")
        assert got(engine, letter("spam", 101, SHOP, proof="dmarc")) == ("ham", "correspondent")
        assert got(engine, letter("ham", 101, OTHER), COLLEAGUE) == ("ham", None)


async def test_writers_that_race_lose_nothing_and_the_oldest_reports_leave(redis_server, monkeypatch):
    monkeypatch.setitem(MAX_ENTRIES, Kind.REPORT, 20)
    async with open_engine(redis_server.url) as east, open_engine(redis_server.url) as west:
        await train(east)
        await move(east, "spam", letter("ham", 99, NEWS))
        await asyncio.gather(
            *(move((east, west)[n % 2], "spam", letter("ham", n, f"s{n}@example.org")) for n in range(100, 120))
        )
        assert {each.sender for each in (await east.people.entries(READER))[1]} == {
            f"s{n}@example.org" for n in range(100, 120)
        }
