"""Two things that the standard library of Python 3.11 lacks."""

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
    """Makes each item when it is read, where all of them at once would fill a gigabyte.

    >>> list(Mapped(str.upper, "abc")[1:])
    ['B', 'C']
    """

    def __init__(self, make: Callable[[S], T], sources: Sequence[S]) -> None:
        self._make: Callable[[Any], T] = make
        self._sources: Sequence[Any] = sources

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[T]:
        """Some at a time: the code that makes them and the code that uses them do not fit the CPU's cache together."""
        for sources in batches(self._sources, 64):
            yield from list(map(self._make, sources))

    def __getitem__(self, at: Any) -> Any:
        return Mapped(self._make, self._sources[at]) if isinstance(at, slice) else self._make(self._sources[at])
