"""Whose word stands on a message. Pure functions from the lesson that it has to the lesson that it should have.

A lesson carries those that it replaced, so that taking one back brings back the one before.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec.structs import replace

from filterd.store.ledger import Lesson

MAX_CHAIN = 16

Outcome = Literal["new", "moved", "known", "outranked", "forgotten", "restored", "unknown"]
Decision = tuple[Outcome, Lesson | None]
Teach = Callable[[Lesson, Lesson | None], Decision]


def teach(new: Lesson, before: Lesson | None) -> Decision:
    """The later lesson stands, but a report does not overturn a ruling.

    A second person's word for the same label is kept too, so that the label outlasts a rollback of the first.

    >>> teach(Lesson("ham", "reader", 2, "report"), Lesson("spam", "admin", 1, "ruling"))[0]
    'outranked'
    """
    if before is None:
        return "new", new
    agrees = before.label == new.label
    if before.rank == "ruling" and new.rank == "report":
        return "known" if agrees else "outranked", before
    says_nothing_new = before.author == new.author and (before.rank == "ruling" or new.rank != "ruling")
    if agrees and says_nothing_new:
        return "known", before
    if agrees and new.rank == "bulk":
        standing, *earlier = chain(before)
        is_noted = any((each.author, each.label) == (new.author, new.label) for each in earlier)
        return "known", before if is_noted else _linked(_shortened([standing, new, *earlier]))
    return "known" if agrees else "moved", _linked(_shortened([new, *chain(before)]))


def teach_if_untaught(new: Lesson, before: Lesson | None) -> Decision:
    return ("outranked", before) if before else ("new", new)


def overwrite(lesson: Lesson, before: Lesson | None) -> Decision:
    return "moved" if before else "new", lesson


def forget(before: Lesson | None) -> Decision:
    return "forgotten" if before else "unknown", None


def take_back(is_taken: Callable[[Lesson], bool], before: Lesson | None) -> Decision:
    """The latest lesson that is left stands. "known" says that it is of the same label."""
    lessons = chain(before)
    kept = [lesson for lesson in lessons if not is_taken(lesson)]
    if len(kept) == len(lessons):
        return "unknown", before
    if not kept:
        return "forgotten", None
    return "known" if kept[0].label == lessons[0].label else "restored", _linked(kept)


def retract(author: str, before: Lesson | None) -> Decision:
    """Takes back the lesson that stands, if it is that author's."""
    latest = chain(before)[:1]
    return take_back(lambda lesson: lesson in latest and lesson.author == author, before)


def relabel(old: str, new: str, before: Lesson | None) -> Decision:
    lessons = [replace(lesson, label=new) if lesson.label == old else lesson for lesson in chain(before)]
    return "moved" if before and before.label == old else "known", _linked(lessons) if lessons else None


def chain(lesson: Lesson | None) -> list[Lesson]:
    """The lesson that stands, then those that it replaced."""
    return [replace(lesson, replaced=()), *lesson.replaced] if lesson else []


def _linked(lessons: Sequence[Lesson]) -> Lesson:
    return replace(lessons[0], replaced=tuple(lessons[1:]))


def _shortened(lessons: list[Lesson]) -> list[Lesson]:
    """The busiest author gives way, so that nobody can push another's lesson out by changing their mind."""
    if len(lessons) > MAX_CHAIN:
        by_author = Counter(lesson.author for lesson in lessons)
        del lessons[max(range(1, len(lessons) - 1), key=lambda at: by_author[lessons[at].author])]
    return lessons
