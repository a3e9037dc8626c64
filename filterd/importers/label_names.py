"""The label that a folder's name or a cell stands for. A renaming that cannot be used is an InvalidInputError."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from filterd.errors import InvalidInputError

MAX_LISTED = 20


class LabelNames:
    """Finds a label by a name, ignoring case and taking a space, `_` and `-` as alike. `renamings` are from --map.

    >>> names = LabelNames(["billing", "tech_support"], ["Old name=Billing"])
    >>> names.find("Tech Support"), names.find("old-name"), names.find("sales")
    ('tech_support', 'billing', None)
    """

    def __init__(self, labels: Sequence[str], renamings: Iterable[str] = (), *, skip_unknown: bool = False) -> None:
        self.labels, self.skip_unknown = labels, skip_unknown
        keys = [loose_name(label) for label in labels]
        self._exact = {label.casefold(): label for label in labels}
        self._loose = {key: label for key, label in zip(keys, labels, strict=True) if keys.count(key) == 1}
        self._renamed: dict[str, str] = {}
        self._renamed = dict(map(self._renaming, renamings))

    def find(self, name: str) -> str | None:
        key = loose_name(name)
        return self._renamed.get(key) or self._exact.get(name.strip().casefold()) or self._loose.get(key)

    def unknown(self, place: str, names: Sequence[str]) -> InvalidInputError:
        return InvalidInputError(
            f"{place}: no label is named {listed(names)}; the labels are {listed(self.labels)};"
            ' use --map "NAME=LABEL" or --skip-unknown'
        )

    def _renaming(self, typed: str) -> tuple[str, str]:
        old, _, new = typed.rpartition("=")
        if not loose_name(old) or not (label := self.find(new)):
            raise InvalidInputError(f"--map {typed[:80]!r} is not NAME=LABEL; the labels are {listed(self.labels)}")
        return loose_name(old), label


def loose_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:80]) for name in names[:MAX_LISTED]) + (", …" if names[MAX_LISTED:] else "")
