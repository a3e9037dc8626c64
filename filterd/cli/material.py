"""What `learn` teaches from: paths, an index, folders or a CSV file. Options that clash are an InvalidInputError."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from filterd.cli import inputs
from filterd.cli.output import progress
from filterd.errors import InvalidInputError
from filterd.importers.columns import Wanted
from filterd.importers.label_folders import read_label_folders
from filterd.importers.label_names import MOST_LISTED, LabelNames, listed
from filterd.importers.sources import read_index, read_path
from filterd.importers.spreadsheet import read_tickets
from filterd.mail.message import Message


class Reading(NamedTuple):
    lessons: Iterator[tuple[str, Message]]
    skipped: int = 0
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Material:
    label: str | None
    paths: Sequence[Path]
    ids: Sequence[str]
    index: Path | None
    folders: Path | None
    csv: Path | None
    columns: Wanted
    encoding: str | None
    renamings: Sequence[str]
    skip_unknown: bool

    def __post_init__(self) -> None:
        ways = [way for way in (self.label, self.index, self.folders, self.csv) if way]
        if len(ways) != 1 or bool(self.label) != bool(self.paths or self.ids):
            raise InvalidInputError(
                "learn takes LABEL PATH..., LABEL --id ID, --index FILE, --folders DIR or --csv FILE"
            )
        if (any(self.columns) or self.encoding) and not self.csv:
            raise InvalidInputError("--text-column, --label-column, --subject-column and --encoding need --csv")
        if (self.renamings or self.skip_unknown) and not (self.csv or self.folders):
            raise InvalidInputError("--map and --skip-unknown need --folders or --csv")

    def read(self, labels: Sequence[str], max_size: int) -> Reading:
        """Labels are checked now, and messages are read as they are asked for."""
        names = LabelNames(labels, self.renamings, skip_unknown=self.skip_unknown)
        if self.csv:
            return self._read_csv(self.csv, names, max_size)
        if self.folders:
            return _read_folders(self.folders, names, max_size)
        rows = read_index(self.index) if self.index else [(self.label or "", path) for path in self.paths]
        return Reading(inputs.lessons(rows, labels, max_size, "reading"))

    def _read_csv(self, file: Path, names: LabelNames, max_size: int) -> Reading:
        tickets, skipped = read_tickets(file, self.encoding or "utf-8", self.columns, names, max_size)
        lessons = ((ticket.label, ticket.message()) for ticket in progress(tickets, "reading", len(tickets)))
        numbers = ", ".join(map(str, skipped[:MOST_LISTED])) + (", …" if skipped[MOST_LISTED:] else "")
        return Reading(lessons, len(skipped), f"with no text or no label: row {numbers}")


def _read_folders(parent: Path, names: LabelNames, max_size: int) -> Reading:
    rows, skipped = read_label_folders(parent, names)
    for _, mailbox in rows:  # One that holds no readable mail is refused before any is taught.
        next(read_path(mailbox, max_size), None)
    lessons = inputs.lessons(rows, names.labels, max_size, "reading")
    return Reading(lessons, len(skipped), f"as empty or no team's: folder {listed(skipped)}")
