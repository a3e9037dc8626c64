"""Learns from the reports that Dovecot leaves in a folder, oldest first.

A report is removed once its lessons are in the store. One that cannot be learned yet waits, and one that never can
is logged by name and removed: it is only a copy of mail that its user still has. Nothing here raises.
"""

import asyncio
import errno
import logging
import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from filterd.engine.engine import Engine, work_on
from filterd.errors import FilterdError, InvalidInputError, NotFoundError, RateLimitError, describe
from filterd.mail.message import Message
from filterd.mail.reader import read_lesson
from filterd.names import check_author

POLL = 0.25
REST_AFTER_FAULT = 2
LONGEST_HOLD = 60
SETTLING = 0.05
DRAFT_LIFE = 3600
REPORT_LIFE = 30 * 86400
ADDED_IN_DELIVERY = 64 << 10
NO_FAULT_OF_THE_FILE = (errno.ENOENT, errno.EMFILE, errno.ENFILE, errno.ENOMEM)

log = logging.getLogger("filterd")


class Report(NamedTuple):
    author: str
    labels: dict[str, str]
    """By classifier."""
    raw: bytes


def parse_report(content: bytes) -> Report:
    r"""The number of words and then each word, all ended by NUL, and then the message.

    >>> parse_report(b"3\0reader\0spam\0ham\0Subject: Agenda")
    Report(author='reader', labels={'spam': 'ham'}, raw=b'Subject: Agenda')
    """
    count, _, rest = content.partition(b"\0")
    if count not in (b"3", b"5") or len(parts := rest.split(b"\0", int(count))) <= int(count):
        raise InvalidInputError("it was not written by filterd-report")
    author, *words = (part.decode(errors="replace") for part in parts[:-1])
    return Report(check_author(author), dict(zip(words[::2], words[1::2], strict=True)), parts[-1])


def is_draft(name: str) -> bool:
    return name.startswith(".")


class Spool:
    def __init__(self, engine: Engine, folder: Path) -> None:
        self._engine = engine
        self._folder = folder
        # Remembered by file name, so that a long backlog costs each round one listing and no more.
        self._written: dict[str, float] = {}
        self._authors: dict[str, str] = {}
        self._unremovable: set[str] = set()
        self._held_until: dict[str, float] = {}

    async def learn_waiting(self) -> None:
        """One round. What stops all learning, such as a freeze or a store that is away, raises."""
        now = time.time()
        self._held_until = {author: until for author, until in self._held_until.items() if until > time.monotonic()}
        for name, written in self._list():
            if is_draft(name):
                if now - written > DRAFT_LIFE:
                    self._discard(name, "it was never finished")
            elif now - written > REPORT_LIFE:
                self._discard(name, f"it has waited for {REPORT_LIFE // 86400} days")
            elif -LONGEST_HOLD < now - written < SETTLING:
                return  # A listing can miss one new file and show the next, which would swap two moves.
            elif self._authors.get(name) not in self._held_until:
                await self._take(name)

    def erase(self, is_wanted: Callable[[Report], bool]) -> None:
        for name, _ in self._list() if self._folder.exists() else ():
            with suppress(FileNotFoundError, InvalidInputError):
                if is_wanted(parse_report(self._read(name))):
                    self._remove(name)

    def _list(self) -> list[tuple[str, float]]:
        names = set(os.listdir(self._folder))  # noqa: PTH208 (a Path for each name would cost five times as much)
        for name in self._written.keys() - names:
            del self._written[name]
            self._authors.pop(name, None)
        for name in names - self._written.keys():
            with suppress(FileNotFoundError):
                self._written[name] = (self._folder / name).lstat().st_mtime
        self._unremovable &= names
        waiting = (entry for entry in self._written.items() if entry[0] not in self._unremovable)
        return sorted(waiting, key=lambda entry: (entry[1], entry[0]))

    async def _take(self, name: str) -> None:
        try:
            report = parse_report(self._read(name))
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
            await self._teach(name, report, message)
        except RateLimitError as error:
            self._held_until[author] = time.monotonic() + min(max(error.wait, 1), LONGEST_HOLD)
        except FilterdError:
            raise
        except Exception as fault:
            log.error("the report %a waits after %s", name, describe(fault))
            self._held_until[author] = time.monotonic() + LONGEST_HOLD
        else:
            self._remove(name)

    def _read(self, name: str) -> bytes:
        path, limit = self._folder / name, self._engine.config.max_message_size + ADDED_IN_DELIVERY
        _check_file(path.lstat(), limit)
        try:
            with open(path, "rb", opener=lambda at, flags: os.open(at, flags | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
                # Again, since its owner may have swapped it meanwhile.
                return file.read(_check_file(os.fstat(file.fileno()), limit))
        except OSError as error:
            if error.errno in NO_FAULT_OF_THE_FILE:
                raise
            raise InvalidInputError(f"it cannot be read ({error.strerror}); run `filterd doctor`") from None

    async def _teach(self, name: str, report: Report, message: Message) -> None:
        for classifier, label in report.labels.items():
            try:
                teacher = self._engine.teacher(classifier)
            except NotFoundError as error:
                log.warning("the report %a names an %s", name, error)
                continue
            with suppress(NotFoundError):  # A folder need not be a label.
                await teacher.learn(label, message, report.author, "report")

    def _discard(self, name: str, cause: str) -> None:
        log.warning("the report %a is dropped: %s", name, cause)
        self._remove(name)

    def _remove(self, name: str) -> None:
        try:
            (self._folder / name).unlink(missing_ok=True)
        except OSError as error:
            log.error("cannot remove %a from the spool: %s", name, error.strerror)
            self._unremovable.add(name)


def _check_file(status: os.stat_result, limit: int) -> int:
    if not stat.S_ISREG(status.st_mode):
        raise InvalidInputError("it is not a plain file")
    if status.st_size > limit:
        raise InvalidInputError("it is larger than max_message_size")
    return status.st_size


async def _message_of(report: Report) -> Message:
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
