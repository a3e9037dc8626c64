"""Learns from the reports that Dovecot leaves in a folder, oldest first.

A report is removed once its lessons are in the store. One that cannot be learned yet waits, and one that never can
is logged by name and removed: it is only a copy of mail that its user still has.
"""

import asyncio
import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from filterd.amounts import DAY, HOUR
from filterd.background import work_on
from filterd.config.values import HAM, SPAM
from filterd.engine import Engine
from filterd.errors import FilterdError, InvalidInputError, NotFoundError, RateLimitError, describe
from filterd.importers.spool import SpooledReport, SpoolFolder, is_draft
from filterd.mail.message import Message
from filterd.mail.reader import read_lesson

# In place of a label: the message was taken out of Trash, which says ham only if that person had junked it.
RESTORED = "restored"
POLL = 0.25
REST_AFTER_FAULT = 2
LONGEST_HOLD = 60
MIN_AGE = 0.05
FRESH = 1  # Seconds in which the reported message may not be in the history yet.
DRAFT_LIFE = HOUR
REPORT_LIFE = 30 * DAY

log = logging.getLogger("filterd")


class Spool:
    """Holds back all of an author's reports while one of them waits, so that their order is kept."""

    def __init__(self, engine: Engine, folder: Path) -> None:
        self._engine = engine
        self._folder = SpoolFolder(folder, engine.config.max_message_size)
        self._authors: dict[str, str] = {}  # By file name, so that a file that is held back is read only once.
        self._held_until: dict[str, float] = {}

    async def learn_waiting(self) -> None:
        """One round. What stops all learning, such as a freeze or a store that is away, raises."""
        now, waiting = time.time(), self._folder.waiting()
        self._authors = {name: self._authors[name] for name, _ in waiting if name in self._authors}
        self._held_until = {author: until for author, until in self._held_until.items() if until > time.monotonic()}
        for name, written in waiting:
            if is_draft(name):
                if now - written > DRAFT_LIFE:
                    self._discard(name, "it was never finished")
            elif now - written > REPORT_LIFE:
                self._discard(name, f"it has waited for {REPORT_LIFE // DAY} days")
            elif -LONGEST_HOLD < now - written < MIN_AGE:
                return  # A listing can miss one new file and show the next, which would swap two moves.
            elif self._authors.get(name) not in self._held_until:
                await self._take(name, is_fresh=now - written < FRESH)

    async def _take(self, name: str, is_fresh: bool) -> None:
        try:
            report = self._folder.read(name)
            message = await _message_of(report)
        except FileNotFoundError:
            return
        except InvalidInputError as error:
            self._discard(name, str(error))
            return
        author = self._authors[name] = report.author.casefold()
        if author in self._held_until:
            return
        try:
            await self._teach(name, report, message, is_fresh)
        except RateLimitError as error:
            self._held_until[author] = time.monotonic() + min(max(error.wait, 1), LONGEST_HOLD)
        except FilterdError:
            raise
        except Exception as fault:
            log.error("the report %a waits after %s", name, describe(fault))
            self._held_until[author] = time.monotonic() + LONGEST_HOLD
        else:
            self._folder.remove(name)

    async def _teach(self, name: str, report: SpooledReport, copy: Message, is_fresh: bool) -> None:
        for classifier, label in report.labels.items():
            try:
                teacher = self._engine.teacher(classifier)
            except NotFoundError as error:
                log.warning("the report %a names an %s", name, error)
                continue
            message = await teacher.as_known(copy, may_be_new=is_fresh)
            if (classifier, label) == (SPAM, RESTORED):
                _, entries = await self._engine.people.entries(report.author)
                if not any(each.id == message.id and each.row.is_spam for each in entries):
                    continue
                label = HAM
            with suppress(NotFoundError):  # A folder need not be a label.
                await teacher.learn(label, message, report.author, "report")

    def _discard(self, name: str, cause: str) -> None:
        log.warning("the report %a is dropped: %s", name, cause)
        self._folder.remove(name)


async def _message_of(report: SpooledReport) -> Message:
    try:
        return await work_on(report.raw, read_lesson)
    except InvalidInputError:
        raise
    except Exception as fault:
        raise InvalidInputError(f"reading it failed with {describe(fault)}") from None


async def learn_from_spool_forever(engine: Engine) -> NoReturn:
    assert engine.config.spool.path
    spool, logged = Spool(engine, engine.config.spool.path), ""
    while True:
        obstacle = ""
        try:
            await spool.learn_waiting()
        except Exception as fault:
            obstacle = str(fault) if isinstance(fault, FilterdError | OSError) else describe(fault)
            if obstacle != logged:
                log.warning("reports wait in the spool: %s", obstacle)
        logged = obstacle
        await asyncio.sleep(REST_AFTER_FAULT if obstacle else POLL)
