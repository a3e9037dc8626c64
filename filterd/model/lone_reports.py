"""What one person alone has taught against a sender or a list, so that its other readers can be scored without it.

A worker does not hold a lesson's slots, so a report marks them in a bitmap, where several slots share each bit.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from filterd.model.bayes import Excess, Increment, Sample
from filterd.model.belief import may_be_one

# With fewer bits, chance hits would take enough from other spam to reward forging a junked sender.
MARKS = 8192
# From so many bitmaps on, their sum takes no more memory than they do. It is then kept, which bounds a message's time.
SUMMED_FROM = 32


def marks_of(sample: Sample) -> bytes:
    is_marked = np.zeros(MARKS, np.bool_)
    is_marked[sample.slots % MARKS] = True
    return np.packbits(is_marked).tobytes()


class SourceReports:
    """The reports that count as spam against one list or sender. Their order makes no difference."""

    __slots__ = ("_marked", "_mass", "_people", "_reporters", "_step", "_sum")

    def __init__(self) -> None:
        self._reporters: dict[str, int] = {}
        self._people: dict[str, int] = {}
        self._marked: dict[str, Increment] = {}
        self._sum: NDArray[np.int32] | None = None
        self._step = self._mass = 0

    def __bool__(self) -> bool:
        return bool(self._reporters)

    def add(self, id: str, increment: Increment) -> None:
        self._count(increment, 1)
        if increment.step:
            self._marked[id] = increment
        if self._sum is None and len(self._marked) >= SUMMED_FROM:
            self._sum = self._summed()

    def remove(self, id: str, increment: Increment) -> None:
        self._count(increment, -1)
        self._marked.pop(id, None)

    def is_lone(self) -> bool:
        """Whether they have added to the counts, and are all one person's."""
        first = next(iter(self._reporters))
        return bool(self._step) and all(may_be_one(first, other) for other in self._reporters)

    def are_by(self, names: Iterable[str]) -> bool:
        return any(name in self._people for name in names)

    def excess(self, sample: Sample) -> Excess:
        """An estimate of what they have added to a message's slots. The mean of the marks is there by chance."""
        summed = self._summed() if self._sum is None else self._sum
        chance = summed.mean()
        steps = (summed[sample.slots % MARKS] - chance) * (self._step / max(1, self._step - chance))
        return Excess(steps.clip(0).astype(np.float32), self._mass)

    def _summed(self) -> NDArray[np.int32]:
        return sum(map(_steps, self._marked.values()), np.zeros(MARKS, np.int32))

    def _count(self, increment: Increment, times: int) -> None:
        claims = increment.claims
        assert claims
        reporters = [name for name, report in claims.reports.items() if report.label == increment.label]
        _tally(self._reporters, reporters, times)
        _tally(self._people, (*reporters, *claims.users), times)
        self._step += times * increment.step
        self._mass += times * increment.mass
        if self._sum is not None and increment.step:
            self._sum += times * _steps(increment)


def _steps(increment: Increment) -> NDArray[np.int32]:
    assert increment.claims
    return np.unpackbits(np.frombuffer(increment.claims.marks, np.uint8)).astype(np.int32) * increment.step


def _tally(counts: dict[str, int], names: Iterable[str], times: int) -> None:
    for name in names:
        if count := counts.pop(name, 0) + times:
            counts[name] = count
