"""Reads lessons from a help desk's CSV export: finds the header row and the columns, then makes a ticket of each row.

Every row is checked before any is returned. A fault is a FilterdError that names the row, or lists the columns.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from filterd.errors import FilterdError, InvalidInputError, TooLargeError
from filterd.importers.label_names import LabelNames, listed, loose_name
from filterd.importers.table import OPENING_ROWS, Row, read_table
from filterd.mail.message import Message
from filterd.mail.reader import read_message

_EMPTY_ID = read_message(b"").id
USUAL_HEADINGS = {
    "text": ("text", "body", "message", "description"),
    "label": ("label", "category", "team", "queue", "group"),
    "subject": ("subject",),
}


class ColumnOptions(NamedTuple):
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


def _find_columns(rows: Sequence[Row], wanted: ColumnOptions, names: LabelNames) -> tuple[Columns, Sequence[Row]]:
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


def _likeness_to_header(row: Row, wanted: ColumnOptions) -> tuple[bool, int]:
    filled = list(filter(None, row.cells))
    headings = sum(map(wanted.is_heading, filled))
    numbers = [int(typed) for typed in (*wanted.text, wanted.label or "") if _is_number(typed)]
    return len(filled) > 1 and len(row.cells) >= max(numbers, default=0), headings if numbers or headings > 1 else 0


def _columns(header: Row, wanted: ColumnOptions) -> Columns:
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


class Ticket(NamedTuple):
    label: str
    subject: bytes
    text: bytes

    def message(self) -> Message:
        """The text is all body, even where it looks like a header. Its id is what the same text has in a file."""
        if self.subject:
            return read_message(b"Subject: %b\n\n%b" % (self.subject, self.text))
        as_text, id = read_message(b"\n" + self.text), read_message(self.text).id
        # An id ignores most headers, so all texts that look like one, such as "Status: lost", would share an id.
        return as_text if id == _EMPTY_ID else Message(id, as_text.excerpt)


def read_tickets(
    path: Path, encoding: str, wanted: ColumnOptions, names: LabelNames, max_size: int
) -> tuple[list[Ticket], list[int]]:
    """The tickets, and the numbers of the rows that were skipped."""
    try:
        table = read_table(path, encoding, lambda cell: bool(names.find(cell)) or wanted.is_heading(cell))
        columns, rows = _find_columns(table, wanted, names)
        return _tickets(rows, columns, names, max_size)
    except FilterdError as error:
        raise type(error)(f"{str(path)!r}: {error}") from None


def _tickets(rows: Iterable[Row], columns: Columns, names: LabelNames, max_size: int) -> tuple[list[Ticket], list[int]]:
    tickets, skipped = [], []
    for row in rows:
        typed, text = row.cell(columns.label), "\n\n".join(filter(None, map(row.cell, columns.text)))
        label = names.find(typed)
        if text and typed and not label and not names.skip_unknown:
            raise names.unknown(row.place(), [typed])
        if not text or not label:
            skipped.append(row.number)
            continue
        subject = "" if columns.subject is None else " ".join(row.cell(columns.subject).split())
        tickets.append(ticket := Ticket(label, subject.encode(errors="replace"), text.encode(errors="replace")))
        if len(ticket.subject) + len(ticket.text) > max_size:
            raise TooLargeError(f"{row.place()}: the message is over the size limit of {max_size:,} bytes")
    if not tickets:
        raise InvalidInputError("no row has both a text and a known label")
    return tickets, skipped
