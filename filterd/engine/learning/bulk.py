"""Teaching from files: a few messages count at once, and many are stored first and counted by one refit."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain, islice

from filterd.engine.engine import Engine
from filterd.engine.learning import precedence
from filterd.engine.learning.precedence import Outcome, Teach
from filterd.engine.learning.teaching import EDITS_A_CALL, Teacher
from filterd.engine.scoring.classifier import recipe_for
from filterd.mail.message import Message
from filterd.sequences import batches
from filterd.store.ledger import Lesson, Rank
from filterd.trainer.schedule import has_doubled

BULK_FROM = 20


async def bring_up_to_date(engine: Engine, name: str) -> None:
    """Does what the daemon's trainer would, for a command that cannot count on one."""
    replica = engine.replicas[name]
    head = await replica.head()
    if head.generation.recipe != recipe_for(replica.config):
        await engine.refit(name, unless_after=head.generation.origin)


async def teach(
    engine: Engine,
    name: str,
    lessons: Iterable[tuple[str, Message]],
    author: str,
    how: Teach = precedence.teach,
    may_rule: bool = False,
) -> Counter[Outcome]:
    """With `may_rule`, a single message is a ruling. Call `settle` afterwards."""
    teacher, remaining = engine.teacher(name), iter(lessons)
    await bring_up_to_date(engine, name)
    first = list(islice(remaining, BULK_FROM))
    if len(first) < BULK_FROM:
        rank: Rank = "ruling" if may_rule and len(first) == 1 else "bulk"
        return Counter([await teacher.learn(label, message, author, rank, how) for label, message in first])
    outcomes: Counter[Outcome] = Counter()
    for batch in batches(chain(first, remaining), EDITS_A_CALL):
        outcomes.update(await teacher.learn_later(batch, author, how))
    return outcomes


async def settle(engine: Engine, name: str) -> int:
    """Has every stored lesson counted, then evicts any past the ledger's bound, and returns how many."""
    replica = engine.replicas[name]
    head = await replica.head()
    if head.uncounted_at or has_doubled((await replica.sync()).sizes, head.generation):
        await engine.refit(name, unless_after=head.generation.origin)
    return await engine.trim(name)


async def rehearse(
    teacher: Teacher, lessons: Iterable[tuple[str, Message]], may_rule: bool = False
) -> Counter[Outcome]:
    """What `teach` would report. Nothing is stored."""
    rehearsed: dict[str, Lesson | None] = {}
    outcomes: Counter[Outcome] = Counter()
    for batch in batches(lessons, EDITS_A_CALL):
        entries = await teacher.ledger.entries([message.id for _, message in batch])
        rank: Rank = "ruling" if may_rule and len(batch) == 1 and not rehearsed else "bulk"
        for (label, message), entry in zip(batch, entries, strict=True):
            before = rehearsed.get(message.id, entry.lesson if entry else None)
            outcome, rehearsed[message.id] = precedence.teach(Lesson(label, "", 0, rank), before)
            outcomes[outcome] += 1
    return outcomes
