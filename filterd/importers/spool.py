"""The folder in which Dovecot leaves a file for each move. A file that is no report raises InvalidInputError."""

import errno
import logging
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filterd.errors import InvalidInputError
from filterd.names import check_author

ADDED_IN_DELIVERY = 64 << 10
NO_FAULT_OF_THE_FILE = (errno.ENOENT, errno.EMFILE, errno.ENFILE, errno.ENOMEM)

log = logging.getLogger("filterd")


class SpooledReport(NamedTuple):
    author: str
    labels: dict[str, str]
    """By classifier."""
    raw: bytes


def parse_report(content: bytes) -> SpooledReport:
    r"""The number of words and then each word, all ended by NUL, and then the message.

    >>> parse_report(b"3\0reader\0spam\0ham\0Subject: Agenda")
    SpooledReport(author='reader', labels={'spam': 'ham'}, raw=b'Subject: Agenda')
    """
    count, _, rest = content.partition(b"\0")
    if count not in (b"3", b"5") or len(parts := rest.split(b"\0", int(count))) <= int(count):
        raise InvalidInputError("it was not written by filterd-report")
    author, *words = (part.decode(errors="replace") for part in parts[:-1])
    return SpooledReport(check_author(author), dict(zip(words[::2], words[1::2], strict=True)), parts[-1])


def is_draft(name: str) -> bool:
    return name.startswith(".")


class SpoolFolder:
    def __init__(self, folder: Path, max_message_size: int) -> None:
        self._folder = folder
        self._limit = max_message_size + ADDED_IN_DELIVERY
        # Remembered by file name, so that a long backlog costs each round one listing and no more.
        self._written: dict[str, float] = {}
        self._unremovable: set[str] = set()

    def erase(self, is_wanted: Callable[[SpooledReport], bool]) -> None:
        for name, _ in self.waiting() if self._folder.exists() else ():
            with suppress(FileNotFoundError, InvalidInputError):
                if is_wanted(self.read(name)):
                    self.remove(name)

    def waiting(self) -> list[tuple[str, float]]:
        """Each file's name and time, the oldest first."""
        names = set(os.listdir(self._folder))  # noqa: PTH208 (a Path for each name would cost five times as much)
        for name in self._written.keys() - names:
            del self._written[name]
        for name in names - self._written.keys():
            with suppress(FileNotFoundError):
                self._written[name] = (self._folder / name).lstat().st_mtime
        self._unremovable &= names
        waiting = (entry for entry in self._written.items() if entry[0] not in self._unremovable)
        return sorted(waiting, key=lambda entry: (entry[1], entry[0]))

    def read(self, name: str) -> SpooledReport:
        path, limit = self._folder / name, self._limit
        _check_file(path.lstat(), limit)
        try:
            with open(path, "rb", opener=lambda at, flags: os.open(at, flags | os.O_NOFOLLOW | os.O_NONBLOCK)) as file:
                # Again, since its owner may have swapped it meanwhile.
                return parse_report(file.read(_check_file(os.fstat(file.fileno()), limit)))
        except OSError as error:
            if error.errno in NO_FAULT_OF_THE_FILE:
                raise
            raise InvalidInputError(f"it cannot be read ({error.strerror}); run `filterd doctor`") from None

    def remove(self, name: str) -> None:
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
