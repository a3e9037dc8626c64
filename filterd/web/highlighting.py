"""Finds the words that decided a verdict in the original text, ignoring accents, case and invisible characters."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from filterd.features.alphabet import KINDS, normalize

MAX_MATCHES = 50


class Piece(NamedTuple):
    """A run of text, highlighted if it has `evidence`."""

    text: str
    evidence: float = 0


def mark(text: str, evidence: Mapping[str, float]) -> list[Piece]:
    r"""Splits the text at those words. Joined, the pieces are the text again.

    >>> mark("A PRI\u200bZE, no prizes", {"prize": 2.0})
    [Piece(text='A ', evidence=0), Piece(text='PRI\u200bZE', evidence=2.0), Piece(text=', no prizes', evidence=0)]
    """
    letters = list(map(_folded, text))
    folded, places = "".join(letters), [at for at, each in enumerate(letters) for _ in each]
    found = [(places[start], places[end - 1] + 1, word) for word in evidence for start, end in _spans(folded, word)]
    pieces, done = list[Piece](), 0
    for start, end, word in sorted(found):
        if start >= done:
            pieces += Piece(text[done:start]), Piece(text[start:end], evidence[word])
            done = end
    return [piece for piece in (*pieces, Piece(text[done:])) if piece.text]


@lru_cache(maxsize=8192)
def _folded(character: str) -> str:
    return normalize(character, 4).lower()


def _spans(folded: str, word: str) -> Iterator[tuple[int, int]]:
    needle, end = "".join(map(_folded, word)), 0
    for _ in range(MAX_MATCHES if needle else 0):
        if (start := folded.find(needle, end)) < 0:
            return
        end = start + len(needle)
        if _is_break(folded, start) and _is_break(folded, end):
            yield start, end


def _is_break(folded: str, at: int) -> bool:
    if not 0 < at < len(folded):
        return True
    before, after = (KINDS[min(ord(each), len(KINDS) - 1)] for each in folded[at - 1 : at + 1])
    return not before & after
