"""Multinomial naive Bayes as the textbooks give it, and its plain Gibbs sampler: a reference to check by hand.

Any document gets probabilities that sum to 1, from any lessons and any λ ≥ 0.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from filterd.model.arrays import Floats
from filterd.model.information import shares

Document = Mapping[str, Sequence[str]]
"""The tokens of each field, repeats and all."""
Prior = Literal["data", "add-one"] | Mapping[str, float]


class Bag(NamedTuple):
    """A bag of words. For each distinct token: its row in one model's counts, its field and its repeats."""

    rows: NDArray[np.intp]
    fields: NDArray[np.intp]
    repeats: NDArray[np.intp]


class MultinomialBayes:
    """p(token | label) = (count + λ) / (the field's total for the label + λ · the field's known values).

    A token that no lesson holds is skipped. Below, "win" has (2 + 1) / (3 + 3) as spam and (0 + 1) / (1 + 3) as ham.

    >>> model = MultinomialBayes(["ham", "spam"], ["body"], smoothing=1)
    >>> model.learn(model.bag({"body": ["win", "win", "cash"]}), "spam")
    >>> model.learn(model.bag({"body": ["agenda"]}), "ham")
    >>> model.probabilities(model.bag({"body": ["win", "win", "unheard"]})).round(3).tolist()
    [0.2, 0.8]
    """

    def __init__(
        self, labels: Sequence[str], fields: Sequence[str], smoothing: float = 1, prior: Prior = "data"
    ) -> None:
        self.labels = tuple(labels)
        self.smoothing = smoothing
        self.prior = prior
        self._fields = tuple(fields)
        self._rows: dict[tuple[int, str], int] = {}
        self._counts = np.zeros((0, len(labels)))
        self._totals = np.zeros((len(fields), len(labels)))
        self._known_values = np.zeros(len(fields))
        self._lessons = np.zeros(len(labels))

    def bag(self, document: Document) -> Bag:
        repeats = Counter((at, token) for at, field in enumerate(self._fields) for token in document.get(field, ()))
        rows = [self._rows.setdefault(key, len(self._rows)) for key in repeats]
        if len(self._rows) > len(self._counts):
            self._counts = np.pad(self._counts, ((0, len(self._rows) // 2 + len(rows)), (0, 0)))
        return Bag(*np.array([rows, [field for field, _ in repeats], list(repeats.values())], np.intp))

    def learn(self, bag: Bag, label: str, weight: float = 1) -> None:
        column = self.labels.index(label)
        was_known = self._counts[bag.rows].any(1)
        self._counts[bag.rows, column] += weight * bag.repeats
        self._totals[:, column] += weight * self._by_field(bag.fields, bag.repeats)
        is_known = self._counts[bag.rows].any(1)
        self._known_values += self._by_field(bag.fields, is_known) - self._by_field(bag.fields, was_known)
        self._lessons[column] += weight

    def forget(self, bag: Bag, label: str) -> None:
        self.learn(bag, label, -1)

    def priors(self) -> Floats:
        if not isinstance(self.prior, str):
            return shares([self.prior[label] for label in self.labels])
        return shares(self._lessons + (self.prior == "add-one" or not self._lessons.any()))

    def log_probabilities(self, bag: Bag) -> Floats:
        """Natural logarithms. With λ = 0 a document can rule out every label, and then the prior decides."""
        known = self._counts[bag.rows].any(1)
        totals = (self._totals + self.smoothing * self._known_values[:, None])[bag.fields[known]]
        likelihoods = (self._counts[bag.rows[known]] + self.smoothing) / np.where(totals > 0, totals, 1)
        with np.errstate(divide="ignore"):
            log_priors = np.log(self.priors())
            joint = log_priors + (bag.repeats[known, None] * np.log(likelihoods)).sum(0)
        return joint - np.logaddexp.reduce(joint) if np.isfinite(joint).any() else log_priors

    def probabilities(self, bag: Bag) -> Floats:
        return np.exp(self.log_probabilities(bag))

    def _by_field(self, fields: NDArray[np.intp], amounts: ArrayLike) -> Floats:
        return np.bincount(fields, amounts, len(self._fields)).astype(np.float64)


def gibbs(model: MultinomialBayes, unlabeled: Sequence[Bag], sweeps: int, seed: int) -> Iterator[list[str]]:
    """Yields each sweep's labels. At its end the model is as it was.

    The first labels are drawn from the model as taught. A sweep then redraws each from a model of all the others.
    """
    rng = np.random.default_rng(seed)

    def draw(bag: Bag) -> str:
        return model.labels[rng.choice(len(model.labels), p=model.probabilities(bag))]

    labels = [draw(bag) for bag in unlabeled]
    for bag, label in zip(unlabeled, labels, strict=True):
        model.learn(bag, label)
    try:
        for _ in range(sweeps):
            for at, bag in enumerate(unlabeled):
                model.forget(bag, labels[at])
                labels[at] = draw(bag)
                model.learn(bag, labels[at])
            yield labels.copy()
    finally:
        for bag, label in zip(unlabeled, labels, strict=True):
            model.forget(bag, label)


def learn_draws(model: MultinomialBayes, unlabeled: Sequence[Bag], draws: Iterable[Sequence[str]]) -> None:
    """Teaches every draw. A message's draws together weigh as much as one lesson."""
    for bag, labels in zip(unlabeled, zip(*draws, strict=True), strict=True):
        for label, times in Counter(labels).items():
            model.learn(bag, label, times / len(labels))
