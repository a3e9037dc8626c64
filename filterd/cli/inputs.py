"""Reads the messages that a command's arguments name. A wrong path or label is refused before any message is read."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from filterd.cli.output import progress
from filterd.config.schema import ClassifierConfig, Config
from filterd.errors import FilterdError, InvalidInputError
from filterd.importers.index import read_index
from filterd.importers.mbox import Source
from filterd.importers.sources import read_path
from filterd.mail.message import Message
from filterd.mail.reader import read_lesson
from filterd.names import known_name
from filterd.toolbox.dataset import Lessons, classifier_for


def sources(paths: Sequence[Path] | None, max_size: int) -> Iterator[Source]:
    _check_exist(paths or ())
    return (source for path in paths or () for source in read_path(path, max_size))


def lessons(rows: Sequence[tuple[str, Path]], labels: Iterable[str], max_size: int) -> Iterator[tuple[str, Message]]:
    spelled = {typed: known_name(typed, labels, "label") for typed in dict.fromkeys(label for label, _ in rows)}
    _check_exist(path for _, path in rows)
    found = ((spelled[label], message(source)) for label, path in rows for source in read_path(path, max_size))
    # An index has a row for each message, which gives the total. A mailbox for each label does not.
    return progress(found, "reading", len(rows) if len(rows) > len(spelled) else None)


def message(source: Source) -> Message:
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


def read_indexes(
    config: Config, indexes: list[Path], classifier: str | None, preset: str | None
) -> tuple[str, ClassifierConfig, list[Lessons]]:
    """The classifier's name and settings, which the first index decides, and the lessons of each index."""
    tables = [read_index(index) for index in indexes]
    name, chosen = classifier_for(config, (label for label, _ in tables[0]), classifier, preset)
    streams = [lessons(rows, chosen.labels, config.max_message_size) for rows in tables]
    return name, chosen, [list(stream) for stream in streams]
