"""Teaches and forgets many messages, and keeps the ledger within `store.max_lessons`.

A few lessons count at once. Many are stored first, and counted by one refit.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain, islice

from filterd.engine.learning import precedence
from filterd.engine.learning.precedence import Outcome, Teach
from filterd.engine.learning.refit import has_doubled
from filterd.engine.learning.teaching import EDITS_A_CALL, Teacher
from filterd.mail.message import Message
from filterd.model.bayes import Increment
from filterd.sequences import batches
from filterd.store.ledger import Lesson, Rank

BULK_FROM = 20


async def teach(
    teacher: Teacher, lessons: Iterable[tuple[str, Message]], author: str, how: Teach, may_rule: bool
) -> Counter[Outcome]:
    """With `may_rule`, a single message is a ruling. Call `count_stored` afterwards."""
    remaining = iter(lessons)
    await teacher.refit_if_outdated()
    first = list(islice(remaining, BULK_FROM))
    if len(first) < BULK_FROM:
        rank: Rank = "ruling" if may_rule and len(first) == 1 else "bulk"
        return Counter([await teacher.learn(label, message, author, rank, how) for label, message in first])
    outcomes: Counter[Outcome] = Counter()
    for batch in batches(chain(first, remaining), EDITS_A_CALL):
        outcomes.update(await teacher.learn_later(batch, author, how))
    return outcomes


async def count_stored(teacher: Teacher) -> None:
    """Refits if lessons wait to be counted, or have doubled."""
    state = await teacher.replica.state()
    if state.uncounted_at or has_doubled((await teacher.replica.sync()).sizes, state.generation):
        await teacher.refit(unless_after=state.generation.origin)


async def forget(teacher: Teacher, ids: Iterable[str]) -> Counter[Outcome]:
    await teacher.refit_if_outdated()
    outcomes: Counter[Outcome] = Counter()
    for batch in batches(ids, EDITS_A_CALL):
        outcomes.update(await teacher.forget(batch))
    if outcomes["forgotten"] >= BULK_FROM:  # The field weights were fitted to those lessons too.
        await teacher.refit()
    return outcomes


async def dry_run(teacher: Teacher, lessons: Iterable[tuple[str, Message]], may_rule: bool = False) -> Counter[Outcome]:
    """What `teach` would report. Nothing is stored."""
    foreseen: dict[str, Lesson | None] = {}
    outcomes: Counter[Outcome] = Counter()
    for batch in batches(lessons, EDITS_A_CALL):
        ids = [(await teacher.as_known(message, may_be_new=False)).id for _, message in batch]
        entries = await teacher.ledger.entries(ids)
        rank: Rank = "ruling" if may_rule and len(batch) == 1 and not foreseen else "bulk"
        for (label, _), id, entry in zip(batch, ids, entries, strict=True):
            before = foreseen.get(id, entry.lesson if entry else None)
            outcome, foreseen[id] = precedence.teach(Lesson(label, "", 0, rank), before)
            outcomes[outcome] += 1
    return outcomes


async def evict(teacher: Teacher, limit: int) -> int:
    """Goes 1% below the limit, so that the whole ledger need not be read again for the next lesson."""
    excess = sum((await teacher.ledger.sizes()).values()) - limit
    if excess <= 0:
        return 0
    lessons = await teacher.ledger.lessons()
    victims = choose_victims(lessons, (await teacher.replica.sync()).increments, excess + limit // 100)
    unchanged = set(victims.values())
    outcomes = await teacher.revise(
        victims, lambda lesson: precedence.forget(lesson) if lesson in unchanged else ("known", lesson)
    )
    return outcomes.count("forgotten")


def choose_victims(lessons: Mapping[str, Lesson], increments: Mapping[str, Increment], many: int) -> dict[str, Lesson]:
    """Takes from the largest label: first lessons that added nothing to the counts, then the oldest."""
    queues = defaultdict(list)
    for id in sorted(lessons.keys() & increments, key=lambda id: (increments[id].step > 0, lessons[id].time))[::-1]:
        queues[lessons[id].label].append(id)
    victims = {}
    for _ in range(min(many, sum(map(len, queues.values())))):
        id = max(queues.values(), key=len).pop()
        victims[id] = lessons[id]
    return victims
