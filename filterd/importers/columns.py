"""Finds a table's header, and the columns that hold a lesson. If in doubt, an InvalidInputError lists the columns."""

from collections.abc import Sequence
from typing import NamedTuple

from filterd.errors import InvalidInputError
from filterd.importers.label_names import LabelNames, listed, loose_name
from filterd.importers.table import OPENING_ROWS, Row

USUAL_HEADINGS = {
    "text": ("text", "body", "message", "description"),
    "label": ("label", "category", "team", "queue", "group"),
    "subject": ("subject",),
}


class Wanted(NamedTuple):
    """The --*-column options: names, or numbers from 1. A column that is not given is found by its usual heading."""

    text: Sequence[str] = ()
    label: str | None = None
    subject: str | None = None

    def is_heading(self, cell: str) -> bool:
        typed = [loose_name(name) for name in (*self.text, self.label, self.subject) if name and not _is_number(name)]
        heading = loose_name(cell)
        return heading in typed or any(heading in usual for usual in USUAL_HEADINGS.values())


class Columns(NamedTuple):
    text: list[int]
    label: int
    subject: int | None


def find_columns(rows: Sequence[Row], wanted: Wanted, names: LabelNames) -> tuple[Columns, Sequence[Row]]:
    """The columns, and the rows below the header."""
    if not rows:
        raise InvalidInputError("the file is empty")
    opening = rows[:OPENING_ROWS]
    first_lesson = next((at for at, row in enumerate(opening) if any(map(names.find, row.cells))), len(opening))
    # A tie goes to the first row, so that later rows with unknown labels are reported and not skipped.
    header = max(opening[: first_lesson + 1], key=lambda row: _likeness_to_header(row, wanted))
    columns = _columns(header, wanted)
    is_lesson = _is_number(wanted.label or "") and names.find(header.cell(columns.label))
    body = rows[rows.index(header) + (not is_lesson) :]
    if overfull := next((row for row in body if any(row.cells[len(header.cells) :])), None):
        raise InvalidInputError(f"{overfull.place()} has more cells than {header.place()}; put its text in quotes")
    return columns, body


def _likeness_to_header(row: Row, wanted: Wanted) -> tuple[bool, int]:
    filled = list(filter(None, row.cells))
    headings = sum(map(wanted.is_heading, filled))
    numbers = [int(typed) for typed in (*wanted.text, wanted.label or "") if _is_number(typed)]
    return len(filled) > 1 and len(row.cells) >= max(numbers, default=0), headings if numbers or headings > 1 else 0


def _columns(header: Row, wanted: Wanted) -> Columns:
    text = [_column(header, "text", typed) for typed in wanted.text or [""]]
    label = _column(header, "label", wanted.label or "")
    has_subject = wanted.subject or set(_matches(header, "subject", "")) - {*text, label}
    subject = _column(header, "subject", wanted.subject or "") if has_subject else None
    if label in (*text, subject):
        raise InvalidInputError(f"column {label + 1} cannot be both the label and a part of the message")
    return Columns(text, label, subject)


def _column(header: Row, role: str, typed: str) -> int:
    matches = _matches(header, role, typed)
    if len(matches) == 1:
        return matches[0]
    count, sought = "more than one" if matches else "no", repr(typed[:80]) if typed else f"plainly the {role}"
    raise InvalidInputError(
        f"{count} column is {sought}; give --{role}-column a name, or a number from 1;"
        f" the columns are {listed(header.cells)}"
    )


def _matches(header: Row, role: str, typed: str) -> list[int]:
    if _is_number(typed):
        return [int(typed) - 1] if 0 < int(typed) <= len(header.cells) else []
    headings = (loose_name(typed),) if typed else USUAL_HEADINGS[role]
    return [at for at, cell in enumerate(header.cells) if loose_name(cell) in headings]


def _is_number(typed: str) -> bool:
    return typed.strip().isdecimal() and len(typed) < 10
