"""Reads an index: a `label path` line for each message. A fault is an InvalidInputError that names the line."""

import csv
import os
import re
from collections.abc import Iterator
from io import TextIOWrapper
from pathlib import Path

from filterd.errors import InvalidInputError
from filterd.importers.table import encoding_of

MAX_LINE_CHARACTERS = 8192

_SEPARATORS = "\t,; "
_NOT_A_ROW = re.compile(r'"?#.*|sep=.?|[\s,;"]*')
_HEADING = re.compile(r"\W*\w+\W+(?:file|message|e?mail|path)[ _-]?(?:path|name|file)?s?(?:[,;\t\"].*)?", re.IGNORECASE)


def read_index(path: Path, limit: int | None = None) -> list[tuple[str, Path]]:
    """Labels are as typed. Each path is taken from the index's own folder, and exists. `limit` stops it early."""
    entries = []
    for position, (number, line) in enumerate(_rows(path)):
        if entry := _entry(line, path.parent):
            entries.append(entry)
            if len(entries) == limit:
                break
        elif position > 0 or not _HEADING.fullmatch(line):
            raise InvalidInputError(f"{path}, line {number}: {_fault(line)}")
    if not entries:
        raise InvalidInputError(f"{path}: the index has no `label path` line")
    return entries


def _rows(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open("rb") as raw, TextIOWrapper(raw, encoding_of(raw.peek(4))) as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise InvalidInputError(f"{path}, line {number}: longer than {MAX_LINE_CHARACTERS:,} characters")
                if not _NOT_A_ROW.fullmatch(row := line.strip()):
                    yield number, row
    except OSError as error:
        raise InvalidInputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"{path}: an index must be text saved as UTF-8") from error


def _entry(line: str, folder: Path) -> tuple[str, Path] | None:
    """A path may itself hold a separator, so each way to split the line is tried until one names a file."""
    for label, name in _splits(line):
        for path in folder / name, folder / name.replace("\\", "/"):
            if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long.)
                return label, path
    return None


def _splits(line: str) -> Iterator[tuple[str, str]]:
    for separator in filter(line.__contains__, _SEPARATORS):
        cells = next(csv.reader([line.strip(separator)], delimiter=separator, skipinitialspace=True), [""])
        # A table may have more columns after the path.
        for name in separator.join(cells[1:]), "".join(cells[1:2]) if separator != " " else "":
            if cells[0].strip() and name.strip():
                yield cells[0].strip(), name.strip()


def _fault(line: str) -> str:
    for _, name in _splits(line):
        return f"there is no file {name[:200]!r} (a line is a label, then a path from the index's folder)"
    return "expected a label and then a path"
