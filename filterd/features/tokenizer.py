"""An excerpt to slots: the hashes of its tokens, by field.

Any excerpt can be tokenized, in bounded time and memory. Threads may share this module.
"""

import numpy as np
from numpy.typing import NDArray

from filterd.features.alphabet import VALUES
from filterd.features.presets import FIELDS
from filterd.features.spans import HASH_BITS, MAX_CHARACTERS, Spans, find_spans, reads_as_reply
from filterd.mail.message import Excerpt

# Raise it whenever a token or its slot changes: counts made under another version need a refit.
FEATURE_VERSION = 3

_BASE = 0x9E3779B1
_MIXER = 0x85EBCA6B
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
        keys = self._keys(fields) >> (HASH_BITS - bits)
        # Drops repeats, and the last key, which is that of the closing EDGE and in no field.
        keys = keys[:-1][keys[:-1] != keys[1:]]
        bounds = keys.searchsorted(np.arange(len(FIELDS) + 1, dtype=np.uint32) << bits).tolist()
        by_field = [keys[bounds[number] : bounds[number + 1]] for number in map(FIELDS.index, fields)]
        return np.concatenate(by_field) & ((1 << bits) - 1), np.array([len(slots) for slots in by_field])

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
    """A key for each span: its field's number in the top bits, then its polynomial hash.

    With S the prefix sums of value · Pⁱ modulo 2³², the span (a, b] hashes to (S[b] − S[a]) / Pᵃ, wherever it stands.
    """
    points, befores, lasts, tags = spans
    values = VALUES.take(points, mode="clip")
    sums = (values * _POWERS[: len(points)]).cumsum(dtype=np.uint32)
    hashes = (sums[lasts] - sums[befores]) * _INVERSES[befores]
    keys: NDArray[np.uint32] = (hashes >> (32 - HASH_BITS)) ^ tags
    return keys
