"""The rows of a CSV file, as spreadsheets save it. A fault is an InvalidInputError that names the line."""

import codecs
import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import StringIO
from itertools import islice
from typing import NamedTuple

from filterd.errors import InvalidInputError, TooLargeError

MAX_FILE_BYTES = 256 * 1024 * 1024
OPENING_ROWS = 50

_SEPARATORS = "\t;,"
_SEPARATOR_LINE = re.compile(r'"?sep=([^\w"\r\n ])"?[,;\t ]*(?=[\r\n])', re.IGNORECASE)
# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_MARKED_ENCODINGS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8-sig": (codecs.BOM_UTF8,),
}
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Row(NamedTuple):
    """`number` is as a spreadsheet shows it, and `line` as an editor does."""

    number: int
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def place(self) -> str:
        return f"row {self.number}" + (f" (line {self.line})" if self.line != self.number else "")


def encoding_of(opening: bytes, named: str | None = None) -> str:
    """The encoding that a byte-order mark declares, else the one that was named, else UTF-8."""
    return next((name for name, marks in _MARKED_ENCODINGS.items() if opening.startswith(marks)), named or "utf-8")


def opening_rows(opening: bytes) -> Iterator[list[list[str]]]:
    """The rows at the start of a file, as each separator would divide them."""
    lines = StringIO(opening.decode(encoding_of(opening), "replace"), newline="").readlines()
    return (list(islice(csv.reader(lines, delimiter=separator), OPENING_ROWS)) for separator in _SEPARATORS)


def read_table(raw: bytes, encoding: str | None, is_known: Callable[[str], bool]) -> list[Row]:
    """The rows that are not blank. `is_known` recognises a label or a heading, which helps to find the separator."""
    text = _text(raw, encoding_of(raw, encoding))
    lines = StringIO(text, newline="").readlines()
    csv.field_size_limit(MAX_FILE_BYTES)
    if declared := _SEPARATOR_LINE.match(text):
        return list(_rows(lines, 1, declared[1], is_known))
    separator = max(_SEPARATORS, key=lambda each: _separator_score(lines, each, is_known))
    return list(_rows(lines, 0, separator, is_known))


def _text(raw: bytes, encoding: str) -> str:
    if raw.startswith(_WORKBOOK_SIGNATURES):
        raise InvalidInputError("this is a workbook or an archive; save it as CSV")
    if len(raw) > MAX_FILE_BYTES:
        raise TooLargeError(f"over the size limit of {MAX_FILE_BYTES:,} bytes; split it")
    cure = "save it as CSV UTF-8, or name its encoding, as in --encoding cp1252"
    try:
        text = raw.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = len((raw[: error.start] + b".").splitlines())
        raise InvalidInputError(f"line {line} is not {encoding.removesuffix('-sig')}: {cure}") from None
    except (LookupError, UnicodeError):
        raise InvalidInputError(f"it cannot be read as {encoding[:80]!r}: {cure}") from None
    if "\0" in text[:4]:
        raise InvalidInputError(f"line 1 is not {encoding}: {cure}")
    return text


def _separator_score(lines: list[str], separator: str, is_known: Callable[[str], bool]) -> tuple[int, int]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    divided = list(islice((cells for cells in islice(reader, 20 * OPENING_ROWS) if cells[1:]), OPENING_ROWS))
    return sum(any(map(is_known, cells)) for cells in divided), len(divided)


def _rows(lines: list[str], first: int, separator: str, is_known: Callable[[str], bool]) -> Iterator[Row]:
    def is_a_row(line: str) -> bool:
        return separator in line and any(is_known(cell.strip('"')) for cell in line.strip().split(separator))

    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True, strict=True)
    start = first
    with suppress(csv.Error):
        for number, cells in enumerate(reader, 1):
            spanned = list(filter(str.strip, lines[start : first + reader.line_num]))
            # A stray quote further down can close an open one, and make one cell of the rows between.
            if spanned[1:] and all(map(is_a_row, spanned)):
                break
            if any(trimmed := [cell.strip() for cell in cells]):
                yield Row(number, start + 1, trimmed)
            start = first + reader.line_num
    if start < len(lines):
        raise InvalidInputError(
            f'line {start + 1} opens a quote that does not close at the end of its cell; within quotes, write " as ""'
        )
