"""Hashes an excerpt's tokens to slots, by field, and names the slots again so that a verdict can be explained.

Any excerpt can be tokenized, in bounded time and memory, from any thread. The names are mail text: escape them.
"""

from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from filterd.features.alphabet import VALUES
from filterd.features.presets import FIELDS
from filterd.features.spans import (
    HASH_BITS,
    MAX_CHARACTERS,
    MAX_HEADERS,
    SHOUTED,
    Spans,
    find_spans,
    reads_as_reply,
    tag,
)
from filterd.mail.message import Excerpt

# Raise it whenever a token or its slot changes: counts made under another version need a refit.
FEATURE_VERSION = 3

_BASE = 0x9E3779B1
_MIXER = 0x85EBCA6B
_POWERS = np.full(MAX_CHARACTERS, _BASE, np.uint32).cumprod(dtype=np.uint32)
_INVERSES = np.full(MAX_CHARACTERS, pow(_BASE, -1, 1 << 32), np.uint32).cumprod(dtype=np.uint32) * _MIXER


class TokenSet:
    """The tokens of one excerpt, from which each classifier takes its own fields. They are found when first needed.

    One pass serves the `fields` of all classifiers. One that reads a reply's new text apart needs a pass of its own.
    Below, the words are EDGE, "to", "be", "or" and "not". The pairs are four distinct ones, and two with an EDGE.

    >>> tokens = TokenSet(Excerpt(text="To be or not to be"), frozenset({"word", "bigram"}))
    >>> slots, sizes = tokens.slots(("word", "bigram"), bits=20)
    >>> sizes.tolist()
    [5, 6]
    """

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


def name_slots(excerpt: Excerpt, fields: tuple[str, ...], bits: int) -> list[str]:
    """A name for each slot that `TokenSet.slots` gives, in its order. Of tokens that share a slot, the first is named.

    >>> sorted(name_slots(Excerpt(headers=(("to", "Billing"),), text="Pay NOW"), ("word", "address"), 20))
    ['NOW', 'now', 'pay', 'to: billing', 'to: billing ¶', 'to: ¶', 'to: ¶ billing', '¶']
    """
    spans = find_spans(excerpt, frozenset(fields))
    text = "".join(map(chr, spans.points.tolist()))
    prefixes = _prefixes(excerpt, fields)
    shouted = {plain ^ SHOUTED: prefix for plain, prefix in prefixes.items()}

    def name(token: int) -> str:
        written = normalize("NFC", text[spans.befores[token] + 1 : spans.lasts[token] + 1])
        its_tag = int(spans.tags[token])
        return shouted[its_tag] + written if its_tag in shouted else prefixes[its_tag] + written.lower()

    keys, firsts = np.unique(hash_spans(spans) >> (HASH_BITS - bits), return_index=True)
    return [name(token) for field in fields for token in firsts[keys >> bits == FIELDS.index(field)]]


def _prefixes(excerpt: Excerpt, fields: tuple[str, ...]) -> dict[int, str]:
    """For each tag that may occur, the name of its header."""
    headers = {"from", *(name for name, _ in excerpt.headers[:MAX_HEADERS])}
    prefixes = {tag(field, header): f"{header}: " for field in fields for header in headers}
    return prefixes | {tag(field): "" for field in fields}
