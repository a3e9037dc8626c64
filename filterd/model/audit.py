"""Precision, recall and F1 with 95% intervals, from a sample that people labelled without seeing the verdict.

The sample is drawn for each verdict, at rates that differ, so each answer is weighted back to the mail that it stands
for. A figure is None until every verdict that it depends on has an answer.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from filterd.model.arrays import Floats
from filterd.model.quality import Figure, LabelQuality

DRAWS = 2000


class Answer(NamedTuple):
    """A person's label for one sampled message. `weight` is 1 over the message's chance of being sampled."""

    verdict: str
    truth: str
    weight: float


def calibrated_weights(answers: Sequence[Answer], population: Mapping[str, int]) -> Floats:
    """Scaled so that a verdict's answers add up to its messages, which makes up for those left unanswered.

    >>> calibrated_weights([Answer("ham", "ham", 1), Answer("ham", "spam", 3)], {"ham": 100})
    array([25., 75.])
    """
    totals: dict[str, float] = defaultdict(float)
    for answer in answers:
        totals[answer.verdict] += answer.weight
    return np.array([each.weight * population.get(each.verdict, 0) / totals[each.verdict] for each in answers], float)


def audited_quality(
    answers: Sequence[Answer], population: Mapping[str, int], labels: Sequence[str]
) -> dict[str, LabelQuality]:
    """`population` is the number of messages with each verdict.

    >>> answers = [Answer("spam", "spam", 1)] * 10 + [Answer("ham", "ham", 1)] * 9 + [Answer("ham", "spam", 1)]
    >>> recall = audited_quality(answers, {"spam": 300, "ham": 1000}, ["spam"])["spam"].recall
    >>> recall.value, recall.low < 0.5, recall.high > 0.9
    (0.75, True, True)
    """
    answers = [answer for answer in answers if population.get(answer.verdict)]
    weights, rng = calibrated_weights(answers, population), np.random.default_rng(0)
    verdicts = np.array([each.verdict for each in answers], str)
    truths = np.array([each.truth for each in answers], str)
    covers_all = {verdict for verdict, number in population.items() if number} <= set(verdicts)
    qualities = {}
    for label in labels:
        own, is_true, given = verdicts == label, truths == label, population.get(label, 0)
        caught, missed = (_true_messages(weights[part], is_true[part], rng) for part in (own, ~own))
        has_recall = covers_all and is_true.any()
        qualities[label] = LabelQuality(
            _figure(caught, given, own.any(), own),
            _figure(caught, caught + missed, has_recall, is_true),
            _figure(2 * caught, given + caught + missed, has_recall and own.any(), own | is_true),
        )
    return qualities


def _true_messages(weights: Floats, is_true: NDArray[np.bool_], rng: np.random.Generator) -> Floats:
    """How many of the messages behind these answers truly bear the label: the estimate, then posterior draws.

    The answered messages are known, so only the others are drawn, and as whole messages: an error in the sample may be
    the only one there is.
    """
    if not weights.size:
        return np.zeros(1 + DRAWS)
    messages, true, false = round(weights.sum()), weights[is_true].sum(), weights[~is_true].sum()
    draws = np.full(DRAWS, is_true.sum())
    if messages > weights.size:
        draws += rng.binomial(messages - weights.size, _true_shares(np.maximum(weights - 1, 0), is_true, rng))
    return np.append(messages * (true / (true + false)), draws)


def _true_shares(weights: Floats, is_true: NDArray[np.bool_], rng: np.random.Generator) -> Floats:
    """Draws of the true share, with one pseudo-answer decided by a coin toss. With equal weights that is mid-p."""
    imagined, heads = rng.exponential(_typical(weights), DRAWS), rng.random(DRAWS) < 0.5
    true, false = (_totals(weights[side], rng) for side in (is_true, ~is_true))
    return (true + imagined * heads) / (true + imagined + false)


def _totals(weights: Floats, rng: np.random.Generator) -> Floats:
    """Gamma draws with the mean and the sampling variance of the sum of the weights."""
    if not weights.any():
        return np.zeros(DRAWS)
    typical = _typical(weights)
    return rng.gamma(weights.sum() / typical, typical, DRAWS)


def _typical(weights: Floats) -> float:
    """The mean weight, taken over messages and not over answers."""
    return float(np.average(weights, weights=weights))


def _figure(part: Floats, whole: Floats | int, is_defined: bool | np.bool_, used: NDArray[np.bool_]) -> Figure:
    if not is_defined:
        return Figure(None, int(used.sum()))
    ratios = np.minimum(part / whole, 1)
    value, (low, high) = float(ratios[0]), np.quantile(ratios[1:], [0.025, 0.975]).tolist()
    return Figure(value, int(used.sum()), min(low, value), max(high, value))
