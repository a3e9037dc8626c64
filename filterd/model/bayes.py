"""Naive Bayes over hashed tokens in fields. Counts are integers, so a lesson can be taken out exactly.

docs/model.md gives the formulas and their reasons. Any sample gets finite scores, from any counts.
"""

from collections.abc import Sequence
from copy import copy
from functools import cache, lru_cache
from itertools import accumulate
from math import exp, hypot, log2, sqrt
from operator import mul
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from filterd.model.belief import Claims

Floats = NDArray[np.float64]

# Wrong lessons surprise the most, so none counts for more than this share of an untaught model's surprise.
MAX_SURPRISE = 0.8
# Lessons that surprise less count for nothing.
MIN_SURPRISE = 0.01
# Surprise is judged with this weight on every field, so counts never depend on what a refit chose.
JUDGING_WEIGHT = 0.7
# Past this much for each bit of the label, a field's evidence grows only as its square root.
KNEE = 1.4

# Fixed point. No lesson adds more than 4,000 to a count, so a million lessons fit in 32 bits.
_MASS_UNIT = 5_000
_STEP_UNIT = 30_000
_PRIOR_MASS = 0.02 * _MASS_UNIT
_TYPICAL_TOKENS = 300
_MAX_COUNTS = 12_000_000


class Sample(NamedTuple):
    """A message's slots, field after field, and the number in each field."""

    slots: NDArray[np.uint32]
    sizes: NDArray[np.intp]

    def distinct(self) -> NDArray[np.uint32]:
        """The slots that a lesson counts, ascending. Tokens of two fields may share one."""
        slots = np.sort(self.slots)
        return np.concatenate((slots[:1], slots[1:][slots[1:] != slots[:-1]]), dtype=np.uint32, casting="unsafe")


class Increment(NamedTuple):
    """What a lesson adds: `step` to each of its slots, and `mass` to its label's total. Both may be 0.

    It has `claims` if people's reports of spam or ham had a say in it.
    """

    label: int
    mass: int
    step: int
    claims: Claims | None = None

    @property
    def surprise(self) -> float:
        return self.mass / _MASS_UNIT


class Weights(NamedTuple):
    """All that only a refit changes."""

    fields: tuple[float, ...]
    bias: tuple[float, ...]


def slot_bits(labels: int) -> int:
    """As many as keep the counts under 48 MB.

    >>> slot_bits(2), slot_bits(20), slot_bits(77)
    (20, 19, 17)
    """
    return min(20, (_MAX_COUNTS // labels).bit_length() - 1)


def initial_weights(fields: Sequence[float], labels: int) -> Weights:
    return Weights(tuple(fields), (0.0,) * labels)


def softmax(scores: Floats) -> Floats:
    """Along the last axis.

    >>> softmax(np.log([1.0, 3.0])).round(2).tolist()
    [0.25, 0.75]
    """
    odds: Floats = np.exp(scores - scores.max(-1, keepdims=True))
    odds /= odds.sum(-1, keepdims=True)
    return odds


class NaiveBayes:
    """A row of `counts` for each slot, and a last one for the labels' masses. With `weights` they are the whole state,
    unless a Gibbs pass has set `guesses`: fractional counts of the same shape, which are added to them when read.

    An untaught model is as surprised as it can be, 0.4, which is a mass of 2,000. A lesson of six slots adds
    30,000 · 0.4 / (6 + 10)^¾ = 1,500 to each.

    >>> model = NaiveBayes(labels=2, bits=3, smoothing=0.05, weights=initial_weights(fields=[1.0], labels=2))
    >>> offer = Sample(np.arange(6, dtype=np.uint32), sizes=np.array([6]))
    >>> increment = model.increment(offer, label=1)
    >>> model.add(offer.distinct(), increment)
    >>> model.counts[:, 1].tolist()
    [1500, 1500, 1500, 1500, 1500, 1500, 0, 0, 2000]
    >>> int(model.scores(offer).argmax())
    1
    >>> model.subtract(offer.distinct(), increment)
    >>> softmax(model.scores(offer)).tolist()
    [0.5, 0.5]
    """

    def __init__(self, labels: int, bits: int, smoothing: float, weights: Weights) -> None:
        self.counts: NDArray[np.uint32] = np.zeros((2**bits + 1, labels), np.uint32)
        self.guesses: NDArray[np.float32] | None = None
        self.weights = weights
        self._pseudocount = np.array(smoothing * _STEP_UNIT * _damping(_TYPICAL_TOKENS), np.float32)
        # Among many labels, most have not met a given token, and that says little against them.
        self._shrinkage = np.array((labels - 2) / labels**2, np.float32)

    def with_guesses(self, guesses: NDArray[np.float32] | None) -> Self:
        """A model that shares these counts."""
        other = copy(self)
        other.guesses = guesses
        return other

    def scores(self, sample: Sample) -> Floats:
        """A logit for each label."""
        sums, gains = _sums_and_gains(self._log_ratios(sample.slots), sample.sizes)
        scores: Floats = sums.dot([*map(mul, gains, self.weights.fields)]) + self.weights.bias
        return scores

    def evidence(self, sample: Sample) -> Floats:
        """What each field says for each label, before it is weighted: (labels, fields)."""
        sums, gains = _sums_and_gains(self._log_ratios(sample.slots), sample.sizes)
        return np.multiply(sums, gains)

    def token_scores(self, sample: Sample) -> Floats:
        """Each token's share of each label's score: (slots, labels). With the bias, they add up to `scores`."""
        ratios = self._log_ratios(sample.slots)
        _, gains = _sums_and_gains(ratios, sample.sizes)
        shares: Floats = np.multiply(gains, self.weights.fields).repeat(sample.sizes)[:, None] * ratios.T[:-1]
        return shares

    def increment(self, sample: Sample, label: int) -> Increment:
        """How much this lesson would count now."""
        return self.increment_for(self.evidence(sample), len(sample.slots), label)

    def increment_for(self, evidence: Floats, tokens: int, label: int, belief: float = 1) -> Increment:
        """A lesson counts as much as it surprises and is believed. A long one adds less to each slot."""
        expected = self.expectations(evidence)
        surprise = min(MAX_SURPRISE * (1 - 1 / len(expected)), 1 - expected[label])
        mass, step = mass_and_step(belief * surprise, tokens) if belief * surprise >= MIN_SURPRISE else (0, 0)
        return Increment(label, round(mass) if round(step) else 0, round(step))

    def expectations(self, evidence: Floats) -> list[float]:
        """The probabilities by which surprise is judged.

        A label with more mass is expected more. Else its mass would run away: the more it has, the less each lesson
        adds to its rates, and the more the next one surprises.
        """
        leads = np.add.reduce(evidence, 1).tolist()
        best = max(leads)
        odds = [
            exp(JUDGING_WEIGHT * (lead - best)) * sqrt(mass + _PRIOR_MASS)
            for lead, mass in zip(leads, self._masses(), strict=True)
        ]
        total = sum(odds)
        return [each / total for each in odds]

    def add(self, slots: NDArray[np.uint32], increment: Increment) -> None:
        """A slot that is given twice counts once."""
        if increment.step:
            column = self.counts[:, increment.label]
            column[slots.astype(np.intp)] += increment.step
            column[-1] += increment.mass

    def subtract(self, slots: NDArray[np.uint32], increment: Increment) -> None:
        if increment.step:
            column = self.counts[:, increment.label]
            column[slots.astype(np.intp)] -= increment.step
            column[-1] -= increment.mass

    def _masses(self) -> list[float]:
        masses: list[float] = (self.counts[-1] if self.guesses is None else self.counts[-1] + self.guesses[-1]).tolist()
        return masses

    def _log_ratios(self, slots: NDArray[np.uint32]) -> NDArray[np.float32]:
        """Each token's rate under a label against its rates under the others: (labels, slots + 1).

        The last column is 0. It gives an empty field at the end a place to start.
        """
        scales = _scales(*self._masses())
        rates = np.zeros((len(scales), len(slots) + 1), np.float32)
        # With many labels, a cast and then a transposition take less than half the time of both at once.
        counts = self.counts.take(slots, axis=0).astype(np.float32)
        if self.guesses is not None:
            counts += self.guesses.take(slots, axis=0)
        np.multiply(counts.T, scales, out=rates[:, :-1])
        totals = np.add.reduce(rates)
        pseudocounts = totals * self._shrinkage + self._pseudocount
        others = totals - rates
        others += pseudocounts
        rates += pseudocounts
        rates /= others
        return np.log(rates, out=rates)


def mass_and_step(size: float, tokens: int) -> tuple[float, float]:
    """What a message of that size adds to its label's mass, and to each of its slots."""
    return _MASS_UNIT * size, _STEP_UNIT * size * _damping(tokens)


@lru_cache(16)
def _scales(*masses: float) -> NDArray[np.float32]:
    """A column of the factors that turn each label's counts into rates. Only a lesson changes them."""
    trusted = _trusted_mass(masses) + _PRIOR_MASS
    return np.array([[trusted / (mass + _PRIOR_MASS)] for mass in masses], np.float32)


def _trusted_mass(masses: Sequence[float]) -> float:
    """The lower median among the taught labels, of which there must be two: a ratio is as sure as its weaker side.

    >>> _trusted_mass([900, 5]), _trusted_mass([900, 0]), _trusted_mass([0, 0, 0, 5, 70, 900])
    (5, 0, 70)
    """
    taught = max(2, len(masses) - masses.count(0))
    return sorted(masses, reverse=True)[taught // 2]


def _sums_and_gains(ratios: NDArray[np.float32], sizes: NDArray[np.intp]) -> tuple[NDArray[np.float32], list[float]]:
    """Each field's sum of ratios for each label, and the factor that turns the field's sums into evidence."""
    counts = sizes.tolist()
    sums = np.add.reduceat(ratios, [0, *accumulate(counts[:-1])], axis=1)
    knee = KNEE * log2(len(ratios))
    # What a ratio gives one label it takes from the others, so of two labels it would count twice.
    once = 1 - 1 / len(ratios)
    gains = []
    for column, count in zip(sums.T.tolist(), counts, strict=True):
        damping = once * _damping(count)
        gains.append(damping / sqrt(hypot(1, (max(column) - min(column)) * damping / knee)))
    return sums, gains


@cache
def _damping(tokens: int) -> float:
    """Tokens are far from independent, so each counts for less in a long text. An empty one counts for nothing."""
    return (tokens + 10) ** -0.75 if tokens else 0.0
