"""Lessons from a help desk's CSV export. Every row is checked first; a fault is a FilterdError that names its place."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from filterd.errors import FilterdError, InvalidInputError, TooLargeError
from filterd.importers.columns import Columns, Wanted, find_columns
from filterd.importers.label_names import LabelNames
from filterd.importers.table import Row, read_table
from filterd.mail.message import Message
from filterd.mail.reader import read_message

_EMPTY_ID = read_message(b"").id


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
    path: Path, encoding: str, wanted: Wanted, names: LabelNames, max_size: int
) -> tuple[list[Ticket], list[int]]:
    """The tickets, and the numbers of the rows that were skipped."""
    try:
        table = read_table(path, encoding, lambda cell: bool(names.find(cell)) or wanted.is_heading(cell))
        columns, rows = find_columns(table, wanted, names)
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
