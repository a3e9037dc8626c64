"""Learns from what authenticated users send, once it is handed on: whom they write to, and with `teach_ham`, ham.

Nobody asked for any of it, so what cannot be learned now is dropped: when too much is waiting, the store is away,
learning is frozen or the user has reached the rate limit.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from filterd.background import work_on
from filterd.config.values import HAM, SPAM
from filterd.engine import Engine
from filterd.errors import FilterdError, describe
from filterd.mail.reports import read_sent_mail

MAX_WAITING = 256
MAX_WAITING_BYTES = 64 << 20

log = logging.getLogger("filterd")

_waiting: dict[asyncio.Task[None], int] = {}


def teach_later(engine: Engine, raw: bytes, recipients: Sequence[str], author: str) -> None:
    if len(_waiting) < MAX_WAITING and sum(_waiting.values()) + len(raw) <= MAX_WAITING_BYTES:
        task = asyncio.create_task(_teach(engine, raw, recipients, author))
        _waiting[task] = len(raw)
        task.add_done_callback(_waiting.pop)


async def _teach(engine: Engine, raw: bytes, recipients: Sequence[str], author: str) -> None:
    try:
        with suppress(FilterdError):
            if not (sent := await work_on(raw, read_sent_mail, engine.config.scoring_timeout)):
                return
            await engine.people.add_sent(sent, recipients, author)
            may_be_ham = engine.config.authenticated.teach_ham and not sent.is_forward
            if may_be_ham and engine.classify(sent.message).site[SPAM].label != SPAM:
                await engine.teacher(SPAM).learn_if_untaught(HAM, replace(sent.message, is_private=True), author)
    except Exception as fault:
        log.error("sent mail was not learned from after %s", describe(fault))
