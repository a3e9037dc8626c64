"""An excerpt to slots: the hashes of its tokens, by field.

Any excerpt can be tokenized, in bounded time and memory. Threads may share this module.
"""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from filterd.features.alphabet import VALUES
from filterd.features.layout import HASH_BITS, MAX_CHARACTERS, reads_as_reply
from filterd.features.presets import FIELDS
from filterd.features.spans import Spans, find_spans
from filterd.mail.message import Excerpt

# Raise it whenever a token or its slot changes: counts made under another version need a refit.
FEATURE_VERSION = 3

_BASE = 0x9E3779B1
_MIXER = 0x85EBCA6B
_FIELD_BITS = np.array(32 - HASH_BITS, np.uint32)  # NumPy would convert a plain number at each use.
_POWERS = np.full(MAX_CHARACTERS, _BASE, np.uint32).cumprod(dtype=np.uint32)
_INVERSES = np.full(MAX_CHARACTERS, pow(_BASE, -1, 1 << 32), np.uint32).cumprod(dtype=np.uint32) * _MIXER


class Tokens:
    """The tokens of one excerpt, from which each classifier takes its own fields. They are found when first needed."""

    def __init__(self, excerpt: Excerpt, fields: frozenset[str]) -> None:
        self._excerpt = excerpt
        self._fields = fields
        self._whole: NDArray[np.uint32] | None = None

    def slots(self, fields: tuple[str, ...], bits: int) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
        """The slots of `fields` in that order, ascending and distinct within each, and how many each field has."""
        shift, mask, edges, runs = _selection(fields, bits)
        keys = self._keys(fields) >> shift
        # The last key is that of the closing edge, which is in no field.
        keys = keys[(keys[:-1] != keys[1:]).nonzero()]
        bounds = keys.searchsorted(edges)
        keys &= mask
        starts, ends = bounds.tolist()
        return np.concatenate([keys[starts[first] : ends[last]] for first, last in runs]), bounds[1] - bounds[0]

    def _keys(self, fields: tuple[str, ...]) -> NDArray[np.uint32]:
        if reads_as_reply(self._excerpt, fields):
            return _sorted_keys(self._excerpt, frozenset(fields))
        if self._whole is None:
            self._whole = _sorted_keys(self._excerpt, self._fields - {"quote"})
        return self._whole


def tokenize(excerpt: Excerpt, fields: frozenset[str]) -> Tokens:
    """One pass for the fields of all classifiers, and one more for each that reads a reply's new text apart.

    The words here are the edge, "to", "be", "or" and "not"; the pairs are five, and two with an edge, less a repeat.

    >>> tokens = tokenize(Excerpt(text="To be or not to be"), frozenset({"word", "bigram"}))
    >>> slots, sizes = tokens.slots(("word", "bigram"), bits=20)
    >>> sizes.tolist()
    [5, 6]
    """
    return Tokens(excerpt, fields)


def _sorted_keys(excerpt: Excerpt, fields: frozenset[str]) -> NDArray[np.uint32]:
    keys = hash_spans(find_spans(excerpt, fields))
    keys.sort()
    return keys


def hash_spans(spans: Spans) -> NDArray[np.uint32]:
    """A key for each span: its field's number above its hash.

    With S the prefix sums of value · Pⁱ modulo 2³², the span after a through b hashes to (S[b] − S[a]) / Pᵃ anywhere.
    """
    points, befores, lasts, tags = spans
    values = VALUES.take(points, mode="clip")
    values *= _POWERS[: len(points)]
    sums = np.add.accumulate(values, out=values, dtype=np.uint32)
    keys = sums[lasts]
    keys -= sums[befores]
    keys *= _INVERSES[befores]
    keys >>= _FIELD_BITS
    keys ^= tags
    return keys


class _Selection(NamedTuple):
    """How to cut fields from sorted keys: each one's first key and end, and the runs of fields that are neighbours."""

    shift: NDArray[np.uint32]
    mask: NDArray[np.uint32]
    edges: NDArray[np.uint32]
    runs: list[tuple[int, int]]


@cache
def _selection(fields: tuple[str, ...], bits: int) -> _Selection:
    numbers = np.array([FIELDS.index(field) for field in fields], np.uint32)
    firsts = [at for at in range(len(fields)) if at == 0 or numbers[at] != numbers[at - 1] + 1]
    runs = [(first, end - 1) for first, end in pairwise([*firsts, len(fields)])]
    shift, mask = np.array(HASH_BITS - bits, np.uint32), np.array((1 << bits) - 1, np.uint32)
    return _Selection(shift, mask, np.array([numbers << bits, (numbers + 1) << bits], np.uint32), runs)
