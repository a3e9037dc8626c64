"""Teaches what authenticated users write as ham, after it has been handed on.

Nobody asked for any one of these lessons, so one that cannot be given now is dropped: when too many are waiting, the
store is away, learning is frozen or the user has reached the rate limit.
"""

import asyncio
import logging
from contextlib import suppress

from filterd.background import work_on
from filterd.config.values import HAM, SPAM
from filterd.engine import Engine
from filterd.errors import FilterdError, describe
from filterd.mail.message import Message
from filterd.mail.reports import read_own_words

MAX_WAITING = 32
MAX_WAITING_BYTES = 64 << 20

log = logging.getLogger("filterd")

_waiting: dict[asyncio.Task[None], int] = {}


def teach_later(engine: Engine, raw: bytes, author: str) -> None:
    if len(_waiting) < MAX_WAITING and sum(_waiting.values()) + len(raw) <= MAX_WAITING_BYTES:
        task = asyncio.create_task(_teach(engine, raw, author))
        _waiting[task] = len(raw)
        task.add_done_callback(_waiting.pop)


async def _teach(engine: Engine, raw: bytes, author: str) -> None:
    try:
        with suppress(FilterdError):
            message = await work_on(raw, read_own_words, engine.config.scoring_timeout)
            if message and engine.classify(message).verdicts[SPAM].label != SPAM:
                await _teach_if_new(engine, message, author)
    except Exception as fault:
        log.error("sent mail was not taught after %s", describe(fault))


async def _teach_if_new(engine: Engine, message: Message, author: str) -> None:
    teacher = engine.teacher(SPAM)
    if not await teacher.lesson(message.id) and await teacher.learn(HAM, message, author, "report") == "moved":
        await teacher.withdraw(message.id, author)  # Someone reported it between those two calls.
