"""The messages that a command's arguments stand for. Paths and labels are checked before the first is read."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from filterd.cli.output import progress
from filterd.errors import FilterdError, InvalidInputError
from filterd.importers.sources import Source, read_path
from filterd.mail.message import Message
from filterd.mail.reader import read_lesson
from filterd.names import known_name

Rows = Sequence[tuple[str, Path]]


def sources(paths: Sequence[Path] | None, max_size: int) -> Iterator[Source]:
    _check_exist(paths or ())
    return (source for path in paths or () for source in read_path(path, max_size))


def lessons(rows: Rows, labels: Iterable[str], max_size: int, doing: str) -> Iterator[tuple[str, Message]]:
    spelled = {typed: known_name(typed, labels, "label") for typed in dict.fromkeys(label for label, _ in rows)}
    _check_exist(path for _, path in rows)
    found = ((spelled[label], lesson(source)) for label, path in rows for source in read_path(path, max_size))
    return progress(found, doing, len(rows) if len(rows) > len(spelled) else None)


def lesson(source: Source) -> Message:
    try:
        return read_lesson(source.raw)
    except FilterdError as error:
        raise InvalidInputError(f"{source.name}: {error}") from None


def _check_exist(paths: Iterable[Path]) -> None:
    for path in paths:
        try:
            if str(path) != "-":
                path.stat()
        except OSError as error:
            raise InvalidInputError(f"{str(path)!r}: {error.strerror}") from None
