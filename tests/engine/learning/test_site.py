from filterd.admin.erasure import erase
from filterd.admin.lessons import LessonFilter, roll_back
from filterd.config.schema import SpamConfig
from filterd.engine import SiteMail, fit_in_store, held_out_accuracy, precedence, store_reports
from filterd.importers.site import KeptMail
from tests.support.engines import assert_consistent, open_engine, read
from tests.support.messages import message, text

ANN, BOB = "ann@example.org", "bob@example.org"
SMALL = SpamConfig(min_ham=10, min_spam=10)


def mail_of(mailboxes):
    mail = SiteMail(str)
    for owner, lessons in mailboxes.items():
        mail.add(owner, [KeptMail(label, each, -at) for at, (label, each) in enumerate(lessons)])
    return mail


def tidy(seeds):
    return [(label, read(label, seed)) for seed in seeds for label in ("ham", "spam")]


async def teach(engine, mailboxes):
    mail = mail_of(mailboxes)
    await fit_in_store(engine, mail)
    foreseen = await store_reports(engine, mail, mail.reports, dry_run=True)
    assert await store_reports(engine, mail, mail.reports, dry_run=False) == foreseen
    await engine.catch_up("spam")
    await engine.sync()
    return foreseen


async def test_an_empty_store_learns_despite_a_careless_user_and_a_second_run_changes_nothing(engine):
    mailboxes = {f"user{at}@example.org": tidy(range(5 * at, 5 * at + 8)) for at in range(5)}
    mailboxes[BOB] = [("spam", read("ham", seed)) for seed in range(25, 40)]
    assert await teach(engine, mailboxes) == {"new": 95}
    for label in "ham", "spam":
        assert (await engine.scan(message(label, 999))).verdicts["spam"].label == label
    await assert_consistent(engine)
    # The careful users' 28 ham and 28 spam calibrate the scores, and none of Bob's mail does.
    assert [sum(bins) for bins in engine.replicas["spam"].classifier.generation.held_out] == [28, 28]
    ledger, replica = engine.teacher("spam").ledger, engine.replicas["spam"]
    before = await ledger.lessons(), await replica.state()
    assert await teach(engine, mailboxes) == {"known": 95}
    assert (await ledger.lessons(), await replica.state()) == before


async def test_the_reports_are_private_add_up_and_enter_no_filter_or_gauge(engine):
    shared = read("spam", 1)
    await teach(engine, {ANN: [("spam", shared)], BOB: [("spam", shared)]})
    assert (await engine.recall(shared.id)).is_private
    assert (await engine.replicas["spam"].sync()).increments[shared.id].claims.reports.keys() == {ANN, BOB}
    assert (await engine.people.entries(ANN))[1] == []
    assert not await engine.store.keys("*tally*")


async def test_a_ruling_and_the_owners_own_move_stand(engine):
    teacher, ruled, moved, refiled = engine.teacher("spam"), *(read("ham", seed) for seed in range(3))
    await teacher.learn("ham", ruled, "postmaster")
    await teacher.learn("ham", moved, ANN, "report")
    await teach(engine, {ANN: [("ham", refiled)]})
    assert await teach(engine, {ANN: [("spam", each) for each in (ruled, moved, refiled)]}) == {
        "outranked": 2,
        "moved": 1,
    }
    assert [(await teacher.lesson(each.id)).label for each in (ruled, moved, refiled)] == ["ham", "ham", "spam"]


async def test_rollback_and_erase_take_an_owners_reports(engine):
    await teach(engine, {ANN: tidy([0, 1]), BOB: tidy([1, 2])})
    await roll_back(engine, None, LessonFilter(BOB))
    assert (await engine.people.entries(ANN))[1] == []
    ledger = engine.teacher("spam").ledger
    assert [each.author for lesson in (await ledger.lessons()).values() for each in precedence.chain(lesson)] == [
        ANN
    ] * 4
    await erase(engine, ANN)
    assert await ledger.lessons() == {}


async def test_old_mail_evicts_no_lesson(redis_server):
    async with open_engine(redis_server.url, store={"max_lessons": 5}) as engine:
        await engine.teacher("spam").learn("ham", ruled := read("ham", 99), "postmaster")
        mailboxes = {ANN: tidy(range(5)), BOB: tidy(range(5, 10))}
        assert [await teach(engine, mailboxes) for _ in range(2)] == [{"new": 4}, {"known": 4}]
        assert await engine.teacher("spam").ledger.ids() == {ruled.id, *(each.id for _, each in tidy([0, 5]))}


def test_no_copy_of_a_held_out_message_is_learned():
    copies = [("spam", read("spam", 100 + seed, body=f"Dear reader, {text('spam', seed)}")) for seed in range(5)]
    held_out = held_out_accuracy(SMALL, mail_of({ANN: tidy(range(60)) + copies, BOB: tidy(range(3))}))
    assert (held_out.ham_flagged.samples, held_out.spam_caught.samples) == (12, 13)
    assert (held_out.trained_on, held_out.copies_left_out) == (95, 5)
    assert held_out.accuracy.low < held_out.accuracy.value == 1


def test_too_little_mail_has_no_accuracy():
    for lessons in [], tidy(range(20)), [("ham", read("ham", seed)) for seed in range(80)]:
        assert held_out_accuracy(SMALL, mail_of({ANN: lessons})) is None
