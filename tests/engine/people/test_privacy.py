import pytest

from filterd.mail.message import Envelope, Excerpt, Message
from filterd.mail.reader import read_message
from filterd.store.history import Arrival
from filterd.store.ledger import Lesson
from filterd.store.verdicts import PastVerdict
from tests.support.engines import deliver, open_engine, read, train
from tests.support.messages import message

HAM, SPAM = message("ham", 100), message("spam", 100)
DESK = {"route": {"labels": ["billing", "sales"], "recipients": ["desk@example.org"]}}


async def is_private(engine, raw):
    recalled = await engine.recall(read_message(raw).id)
    assert bool((await engine.explain("spam", recalled)).tokens) != recalled.is_private
    return recalled.is_private


async def test_mail_in_an_inbox_is_private_until_its_reader_hands_it_over(engine):
    await deliver(engine, [HAM, SPAM])
    assert [await is_private(engine, raw) for raw in (HAM, SPAM)] == [True, False]
    await engine.teacher("spam").learn("spam", read_message(HAM), "reader@example.org", "report")
    assert not await is_private(engine, HAM)


@pytest.mark.parametrize("rank", ["report", "ruling"])
async def test_teaching_by_id_hands_nothing_over_even_after_the_history_has_gone(engine, rank):
    await deliver(engine, [HAM])
    id = read_message(HAM).id
    await engine.teacher("spam").learn("spam", await engine.recall(id), "desk", rank)
    await engine.history.erase([id])
    assert await is_private(engine, HAM)


async def test_spam_is_private_once_any_copy_has_gone_to_an_inbox(engine):
    await engine.teacher("spam").learn(
        "ham", read("spam", 100, body=f"{read('spam', 100).excerpt.text} x"), "colleague", "report"
    )
    await deliver(engine, [SPAM])
    assert not await is_private(engine, SPAM)
    assert (await deliver(engine, [SPAM], "colleague@example.org"))[0].label == "ham"
    assert await is_private(engine, SPAM)


async def test_a_desks_mail_is_visible_and_in_shadow_mode_all_other_mail_is_private(redis_server):
    async with open_engine(redis_server.url, shadow=True, classifiers=DESK) as engine:
        await train(engine)
        await deliver(engine, [HAM], "Desk+eu@example.org")
        await deliver(engine, [SPAM])
        assert [await is_private(engine, raw) for raw in (HAM, SPAM)] == [False, True]


async def test_mail_of_the_first_release_is_private_and_shown_without_its_links_queries(engine):
    link, verdicts = "https://example.org/reset?key=secret", {"spam": PastVerdict("ham", {"ham": 1}, 0)}
    old = Excerpt((("list-unsubscribe", f"<{link}>"),), f"Go to {link}", (link,))
    await engine.history.write([engine.history.record("1" * 32, old, verdicts, Arrival(), ())])
    bare = "https://example.org/reset"
    assert await engine.recall("1" * 32) == Message(
        "1" * 32, Excerpt((("list-unsubscribe", f"<{bare}>"),), f"Go to {bare}", (bare,)), True
    )


@pytest.mark.parametrize("rank", ["report", "bulk", "ruling"])
async def test_of_the_first_releases_lessons_only_spam_is_shown(engine, rank):
    old = {label: read_message(raw) for label, raw in (("ham", HAM), ("spam", SPAM))}
    await engine.teacher("spam").put(
        (each.id, Lesson(label, "desk", 0, rank), each.excerpt) for label, each in old.items()
    )
    assert [await is_private(engine, raw) for raw in (HAM, SPAM)] == [True, False]


@pytest.mark.parametrize(
    "raw",
    [
        b"\r\nOpen https://example.org/reset?key=secret now",
        b"\r\nOpen <HTTPS://example.org/#/reset/secret>.",
        b"\r\nOpen example.org/reset?name=M\xc3\xbcller&key=secret",
        b'\r\nOpen https://example.org/r?name=M\xc3\xbcller;key=secret or https://example.org/r?name="a"&key=secret',
        b"\r\nWhy?Open:example.org?key=secret or 192.0.2.1/reset?key=secret",
        b"Content-Type: text/plain; format=flowed; delsp=yes\r\n\r\nhttps://example.org/r?a=1& \r\nkey=secret",
        b"\r\nOpen www.example.org?key=secret",
        b"\r\nYes.\r\n> Open https://example.org/reset?key=secret\r\n",
        b"\r\nhttps://example.org/" + b"a" * 5000 + b"?key=secret",
        b"\r\n" + b"word " * 3000 + b"https://example.org/?" + b"a" * 4000 + b"secret",
        b"Content-Type: text/html\r\n\r\n<a href='https://example.org/r?\r\nkey=secret'>https://example.org/r?<b>key=secret</b></a>",
        b"Content-Transfer-Encoding: quoted-printable\r\n\r\nhttps://example.org/r?a=3D1&=\r\nkey=3Dsecret",
        b"Subject: https://example.org/?secret\r\nList-Unsubscribe: <mailto:a@example.org?subject=secret>\r\n\r\nHello",
    ],
    ids=range(13),
)
async def test_no_query_or_fragment_of_a_link_is_stored(engine, raw):
    id = (await engine.scan(raw, Envelope())).id
    await engine.recorder.flush()
    stored = repr(await engine.history.excerpt(id))
    assert "secret" not in stored and "example.org" in stored
