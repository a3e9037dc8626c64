"""Reads labelled corpora from the folder that holds them. A missing one ends the run with a line that names it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

HAM, SPAM = "ham", "spam"

INDEXES = {
    "spamassassin": "spamassassin/index",
    "enron1": "enron-spam/index-enron1",
    "enron3": "enron-spam/index-enron3",
    "trec06p": "trec06p/index",
    "trec07p": "trec07p/index",
    "chinese": "chinese/index",
    "modern": "modern/index",
    "recent": "recent/index",
    **{
        f"{name}-{part}": f"{name}/index-{part}"
        for name in ("20news", "banking77", "polarity", "languages")
        for part in ("train", "test")
    },
}


class Mail(NamedTuple):
    label: str
    path: Path
    raw: bytes


@dataclass
class Corpora:
    folder: Path
    limit: int | None = None

    def read(self, name: str) -> list[Mail]:
        """The messages in the order of the index, which has a `label path` line for each."""
        index = self.folder.resolve() / INDEXES[name]
        if not index.is_file():
            raise SystemExit(f"{index} is missing: docs/benchmarks.md shows the layout of the corpora")
        rows = [line.split(maxsplit=1) for line in index.read_text("utf-8-sig").splitlines() if line.strip()]
        paths = [(label.lower(), index.parent / path.strip()) for label, path in rows[: self.limit]]
        return [Mail(label, path, path.read_bytes()) for label, path in paths]


def split(stream: Sequence[Mail], share: float) -> tuple[Sequence[Mail], Sequence[Mail]]:
    """The first `share` of the stream, and the rest."""
    cut = int(len(stream) * share)
    return stream[:cut], stream[cut:]
