"""Where the tokens of an excerpt lie. Every token, be it a word, a pair or an n-gram, is a span of one text.

A NumPy call costs about as much as a thousand of its elements, so all fields go through each call together.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from filterd.features.alphabet import CAPITAL, EDGE, GAP, KINDS, code_points
from filterd.features.layout import MAX_CHARACTERS, lay_out, tag
from filterd.mail.message import Excerpt

Positions = NDArray[np.intp]
Tags = NDArray[np.uint32]
_Group = tuple[Positions, Positions, Tags]

# Flipped in the tag of a word in capitals, which is a token besides the word itself.
SHOUTED = np.array(0x5A5A5A5, np.uint32)
_NO_FIELD, _BIGRAM, _QUOTE = 0xFFFFFFFF, tag("bigram"), tag("quote")
_GAP, _CAPITAL = np.array(GAP), np.array(CAPITAL)
_BETWEEN = f" {EDGE} "
# Each kind of n-gram: its field, its length, and a tag for each one that is read at either end of the prose.
_GRAMS = [
    (field, length, np.full(reach, tag(field), np.uint32))
    for field, length, reach in (("ngram", 4, 300), ("letters", 1, 200), ("letters", 2, 200), ("letters", 3, 200))
]
_PLACES = np.arange(MAX_CHARACTERS)


class Spans(NamedTuple):
    """Token i runs from just after place `befores[i]` through place `lasts[i]`, and belongs where `tags[i]` says."""

    points: NDArray[np.intp]
    befores: Positions
    lasts: Positions
    tags: Tags


def find_spans(excerpt: Excerpt, fields: frozenset[str]) -> Spans:
    """Words, pairs of words, words in capitals, and n-grams of the prose, which is the subject and the body.

    Each stretch opens with an edge and one closes the text, so no pair joins the words of two stretches.
    """
    stretch_tags, texts = lay_out(excerpt, fields)
    points = code_points(_BETWEEN.join(["", *texts, ""]))
    sizes = [len(text) + 3 for text in texts]
    tags = np.array((*stretch_tags, _NO_FIELD), np.uint32).repeat([*sizes, 3])
    prose = sizes[0] + sizes[1]

    befores, lasts, shouts = _words(KINDS.take(points, mode="clip"))
    word_tags = tags[befores]
    # The body's pairs are a field of their own, and those of a quote are not read.
    tags[sizes[0] : prose] = _BIGRAM
    if _QUOTE in stretch_tags:
        tags[prose : prose + sizes[2]] = _NO_FIELD
    pairs = befores[:-1]
    groups = [
        (befores, lasts, word_tags),
        (pairs, lasts[1:], tags[pairs]),
        (befores[shouts], lasts[shouts], word_tags[shouts] ^ SHOUTED),
    ]
    for field, length, gram_tags in _GRAMS:
        if field in fields:
            groups += _grams(length, gram_tags, prose)
    return Spans(points, *map(np.concatenate, zip(*groups, strict=True)))


def _words(kinds: NDArray[np.uint8]) -> tuple[Positions, Positions, NDArray[np.intp]]:
    """The place before each word, its last place, and which of the words open with two capitals."""
    shared = kinds[:-1] & kinds[1:]
    breaks = np.logical_not(shared).nonzero()[0]
    words = (kinds[1:][breaks] != _GAP).nonzero()
    befores = breaks[words]
    return befores, breaks[1:][words], (shared[1:][befores] == _CAPITAL).nonzero()[0]


def _grams(length: int, tags: Tags, prose: int) -> list[_Group]:
    """The n-grams at each end of the first `prose` characters, at most one for each of `tags` at an end."""
    count = prose + 1 - length
    middle = min(count, len(tags))
    resumed = max(middle, count - len(tags))
    return [
        (_PLACES[:middle], _PLACES[length : middle + length], tags[:middle]),
        (_PLACES[resumed:count], _PLACES[resumed + length : count + length], tags[: count - resumed]),
    ]
