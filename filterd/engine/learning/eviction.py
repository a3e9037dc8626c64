"""Keeps a ledger within `store.max_lessons`."""

from collections import defaultdict
from collections.abc import Mapping

from filterd.engine.learning.precedence import forget
from filterd.engine.learning.teaching import Teacher
from filterd.engine.scoring.replica import Replica
from filterd.model.bayes import Increment
from filterd.store.ledger import Lesson


async def trim(teacher: Teacher, replica: Replica, limit: int) -> int:
    """Goes a hundredth below the limit, since choosing what leaves means reading the whole ledger."""
    excess = sum((await teacher.ledger.sizes()).values()) - limit
    if excess <= 0:
        return 0
    lessons = await teacher.ledger.lessons()
    victims = choose_victims(lessons, (await replica.sync()).increments, excess + limit // 100)
    unchanged = set(victims.values())
    outcomes = await teacher.revise(
        victims, lambda lesson: forget(lesson) if lesson in unchanged else ("known", lesson)
    )
    return outcomes.count("forgotten")


def choose_victims(lessons: Mapping[str, Lesson], increments: Mapping[str, Increment], many: int) -> dict[str, Lesson]:
    """From the largest label, the lessons that counted for nothing, then the oldest. One not yet counted stays."""
    queues = defaultdict(list)
    for id in sorted(lessons.keys() & increments, key=lambda id: (increments[id].step > 0, lessons[id].time))[::-1]:
        queues[lessons[id].label].append(id)
    victims = {}
    for _ in range(min(many, sum(map(len, queues.values())))):
        id = max(queues.values(), key=len).pop()
        victims[id] = lessons[id]
    return victims
