"""A message's lesson is found where it stands under another id."""

import base64
from pathlib import Path

import pytest

from filterd.admin.backup import restore
from filterd.cli import inputs
from filterd.feedback.reports import teach_report
from filterd.importers.spreadsheet import Ticket
from filterd.mail.message import Envelope, Excerpt
from filterd.mail.reader import read_lesson, read_text
from filterd.store.ledger import Lesson
from tests.fixtures.make import SETTINGS
from tests.support.engines import assert_consistent, open_engine
from tests.support.messages import message
from tests.support.reports import forward, part

HEAD = b"From: Shop <shop@example.org>\r\nSubject: Spring offer\r\n"
TEXT = b"Cheap watches for you.\r\n"
FORM = b"Name: Ann\nSubject: Help\nMessage: %b\n"
FORM_A, FORM_B = FORM % b"my parcel is late", FORM % b"my parcel is late again"
# What the first release stored for FORM_A, from a file and from a table's cell.
FORM_ID = "03b54be475164c7b811ba50e23479ba2"
FROM_A_FILE = Excerpt((("name", "Ann"), ("subject", "Help"), ("message", "my parcel is late")))
FROM_A_CELL = Excerpt((), "Name: Ann Subject: Help Message: my parcel is late")


def rewritten(id, head=HEAD, text=TEXT):
    return b"X-Filterd-Id: %b\r\n%bContent-Transfer-Encoding: base64\r\n\r\n%b" % (
        id.encode(),
        head,
        base64.encodebytes(text),
    )


@pytest.fixture
async def id(engine):
    return (await engine.scan(HEAD + b"\r\n" + TEXT, Envelope(recipients=("reader@example.org",)))).id


async def labels(engine):
    return {id: lesson.label for id, lesson in (await engine.teacher("spam").ledger.lessons()).items()}


async def test_a_re_encoded_copy_moves_and_forgets_the_lesson(engine, id):
    copy = read_lesson(rewritten(id, b'From: "The Shop" <Shop@example.org>\r\nSubject: [SPAM] Spring\r\n offer\r\n'))
    await engine.teacher("spam").learn("spam", await engine.recall(id), "admin", "bulk")
    for dry_run in True, False:
        assert (await engine.learn_many("spam", [("ham", copy)], "admin", dry_run=dry_run))[0] == {"moved": 1}
    assert await engine.teacher("spam").learn_later([("spam", copy)], "admin") == ["moved"]
    assert await teach_report(engine, forward(part(rewritten(id))), {"ham"}, "reader") == 1
    assert await labels(engine) == {id: "ham"}
    assert await engine.forget_many("spam", [copy]) == {"forgotten": 1}
    await assert_consistent(engine)


async def test_the_lessons_in_a_backup_of_the_first_release_are_found(redis_server):
    raw = message("spam", 100)
    copy = read_lesson(b"X-Filterd-Id: %b\r\n%b<p>" % (read_lesson(raw).id.encode(), raw))
    async with open_engine(redis_server.url, **SETTINGS) as engine:
        await restore(engine, Path(__file__).parents[2] / "fixtures/format-1/filterd.backup", force=False)
        assert (await engine.learn_many("spam", [("ham", copy)], "admin", may_rule=True))[0] == {"moved": 1}
        assert await engine.forget_many("spam", [read_lesson(raw)]) == {"forgotten": 1}


@pytest.mark.parametrize("change", [(b"shop@", b"other@"), (b"Spring", b"Winter")])
async def test_an_id_counts_only_with_its_sender_and_subject(engine, id, change):
    forged = rewritten(id, HEAD.replace(*change))
    await teach_report(engine, forward(part(forged)), {"spam"}, "forger")
    assert await labels(engine) == {read_lesson(forged).id: "spam"}


async def test_a_forged_id_neither_replaces_nor_opens_the_stored_text(engine, id):
    await engine.teacher("spam").learn("spam", read_lesson(rewritten(id, text=b"Other words.")), "forger", "report")
    await engine.history.erase([id])
    stored = await engine.recall(id)
    assert (stored.excerpt.text, stored.is_private) == ("Cheap watches for you.", True)


@pytest.mark.parametrize("stored", [FROM_A_FILE, FROM_A_CELL], ids=["file", "cell"])
@pytest.mark.parametrize("read", [read_lesson, read_text])
async def test_a_lesson_of_the_first_release_is_found_by_its_own_text_alone(engine, stored, read):
    teacher = engine.teacher("spam")
    await teacher.put([(FORM_ID, Lesson("ham", "admin", 1), stored)])
    assert await engine.forget_many("spam", [read(FORM_B)]) == {"unknown": 1}
    assert await teacher.learn("spam", read(FORM_B), "admin") == "new"
    assert await labels(engine) == {FORM_ID: "ham", read(FORM_B).id: "spam"}
    assert await teacher.learn("spam", read(FORM_A), "admin") == "moved"
    assert await engine.forget_many("spam", [read(FORM_A)]) == {"forgotten": 1}
    assert await labels(engine) == {read(FORM_B).id: "spam"}


async def test_a_text_does_not_take_the_new_lesson_of_another(engine):
    for text in b"Please help.", b"Status: lost\n\nPlease help.":
        assert await engine.teacher("spam").learn("ham", read_lesson(text), "admin") == "new"


async def test_a_lesson_of_the_first_release_still_decides_its_own_text_alone(engine):
    await engine.teacher("spam").put([(FORM_ID, Lesson("spam", "admin", 1), FROM_A_FILE)])
    await engine.refit("spam")
    await engine.sync()
    assert [(await engine.scan(form)).verdicts["spam"].reason == "lesson" for form in (FORM_A, FORM_B)] == [True, False]


async def test_a_row_that_the_first_release_taught_without_its_summary_is_found(engine):
    before = read_text(b"My parcel is late.")
    await engine.teacher("spam").put([(before.id, Lesson("ham", "admin", 1), before.excerpt)])
    row = Ticket(2, "ham", b"Parcel", b"My parcel is late.", subject_was_ignored=True)
    assert await engine.forget_many("spam", [inputs.message(row.source("tickets.csv"))]) == {"forgotten": 1}
