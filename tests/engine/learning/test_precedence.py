from hypothesis import given
from hypothesis import strategies as st

from filterd.engine.learning.precedence import MAX_CHAIN, chain, take_back, teach
from filterd.store.ledger import Lesson

words = st.tuples(
    st.sampled_from(["ham", "spam"]), st.sampled_from("ab"), st.sampled_from(["report", "bulk", "ruling"])
)


def after(words, start=None, at=0):
    lesson = start
    for time, (label, author, rank) in enumerate(words, at):
        lesson = teach(Lesson(label, author, time, rank), lesson)[1]
    return lesson


def by(author):
    return lambda lesson: lesson.author == author


def test_a_ruling_outranks_a_report_and_both_a_folder():
    outcomes = {
        (first, second): teach(Lesson("ham", "b", 1, second), Lesson("spam", "a", 0, first))[0]
        for first in ("report", "bulk", "ruling")
        for second in ("report", "bulk", "ruling")
    }
    outranked = ("ruling", "report"), ("ruling", "bulk"), ("report", "bulk")
    assert {outcomes.pop(ranks) for ranks in outranked} == {"outranked"}
    assert set(outcomes.values()) == {"moved"}


def test_every_persons_report_is_kept_however_many_there_are():
    people = [f"person{number}" for number in range(3 * MAX_CHAIN)]
    lesson = after([("spam", "admin", "ruling"), *(("ham", person, "report") for person in people)])
    assert [each.author for each in chain(lesson)] == ["admin", *reversed(people)]


@given(st.lists(words, max_size=8), st.sampled_from(["ham", "spam"]))
def test_a_nightly_import_changes_nothing_the_second_time_and_never_overturns_a_person(earlier, label):
    before = after(earlier)
    once = after([(label, "cron", "bulk")], before, at=100)
    assert after([(label, "cron", "bulk")], once, at=200) == once
    assert once.label == (before.label if before and before.rank != "bulk" else label)


def test_an_admin_who_agrees_makes_a_ruling_of_it():
    lesson = after([("spam", "reader", "report"), ("spam", "admin", "ruling"), ("ham", "reader", "report")])
    assert (lesson.label, lesson.author) == ("spam", "admin")


def test_a_label_that_another_gave_too_outlasts_a_rollback():
    outcome, lesson = take_back(by("a"), after([("spam", "a", "report"), ("spam", "b", "report")]))
    assert (outcome, lesson) == ("known", Lesson("spam", "b", 1, "report"))


@given(st.lists(words, max_size=8), st.lists(st.sampled_from(["ham", "spam"]), max_size=60))
def test_however_often_a_vandal_changes_a_lesson_a_rollback_brings_it_back(honest, false_labels):
    before = after(honest)
    spoilt = after([(label, "vandal", "report") for label in false_labels], before, at=100)
    assert len(chain(spoilt)) <= MAX_CHAIN
    assert take_back(by("vandal"), spoilt)[1] == before


def test_a_bulk_lesson_that_agrees_is_noted_once_and_leaves_the_rank():
    lesson = after([("spam", "a", "ruling"), ("spam", "b", "bulk"), ("spam", "b", "bulk")])
    assert (lesson.rank, take_back(by("a"), lesson)) == ("ruling", ("known", Lesson("spam", "b", 1)))
