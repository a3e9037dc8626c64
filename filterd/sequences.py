"""Batches of an iterable, as `itertools.batched` gives from Python 3.12, and a lazily mapped sequence."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, TypeVar

S = TypeVar("S")
T = TypeVar("T")


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """
    >>> list(batches("abc", 2))
    [['a', 'b'], ['c']]
    """
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


class Mapped(Sequence[T]):
    """A lazy `map` that can be indexed and sliced, for items that would not all fit in memory.

    >>> list(Mapped(str.upper, "abc")[1:])
    ['B', 'C']
    """

    def __init__(self, make: Callable[[S], T], sources: Sequence[S]) -> None:
        self._make: Callable[[Any], T] = make
        self._sources: Sequence[Any] = sources

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self._sources)

    def __getitem__(self, at: Any) -> Any:
        return Mapped(self._make, self._sources[at]) if isinstance(at, slice) else self._make(self._sources[at])
