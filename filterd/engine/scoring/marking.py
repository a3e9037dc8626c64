"""Which words of a message speak for one label over another, for showing them in their place."""

import heapq
from collections import defaultdict

import numpy as np

from filterd.engine.scoring.classifier import Classifier, sample_of
from filterd.features.alphabet import EDGE
from filterd.features.naming import name_slots
from filterd.mail.message import Excerpt

MOST_WORDS = 20
FAINTEST = 0.15  # Of the strongest word's evidence.
_PLACES = {"subject": "subject", "word": "text", "url": "urls", "address": None}


def deciding_words(
    classifier: Classifier, excerpt: Excerpt, favoured: str, against: str
) -> dict[str, dict[str, float]]:
    """The strongest words in lower case, with their log-odds, by their place: `text`, `urls`, or a header."""
    recipe = classifier.recipe
    sample = sample_of(excerpt, recipe)
    shares = classifier.bayes.token_scores(sample)
    evidence = shares[:, recipe.labels.index(favoured)] - shares[:, recipe.labels.index(against)]
    field_of = np.repeat(recipe.fields, sample.sizes)
    fields = tuple(field for field in recipe.fields if field in _PLACES)
    shown = np.isin(field_of, fields)
    words: dict[tuple[str, str], float] = defaultdict(float)
    names = name_slots(excerpt, fields, recipe.bits)
    for field, name, share in zip(field_of[shown].tolist(), names, evidence[shown].tolist(), strict=True):
        place, word = (_PLACES[field], name) if _PLACES[field] else name.split(": ", 1)
        if " " not in word and EDGE not in word:
            words[str(place), word.lower()] += share
    return _strongest(words)


def _strongest(words: dict[tuple[str, str], float]) -> dict[str, dict[str, float]]:
    strongest = heapq.nlargest(MOST_WORDS, words.items(), key=lambda each: abs(each[1]))
    places: dict[str, dict[str, float]] = {}
    for (place, word), evidence in strongest:
        if abs(evidence) > max(1e-9, FAINTEST * abs(strongest[0][1])):
            places.setdefault(place, {})[word] = evidence
    return places
