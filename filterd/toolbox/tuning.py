"""Chooses smoothing and thresholds on a dev part, and measures the choice once on a test part.

A setting changes only if the dev part shows a gain. Too few messages to split raise InvalidInputError.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from math import sqrt

import msgspec
import numpy as np

from filterd.config.schema import ClassifierConfig, SpamConfig
from filterd.config.values import HAM, SPAM
from filterd.engine import InMemoryClassifier, sample_reader
from filterd.errors import InvalidInputError
from filterd.model.arrays import Floats
from filterd.toolbox.dataset import Lessons, split
from filterd.toolbox.evaluation import Evaluation, Trial, errors, log_losses, score, summarise
from filterd.toolbox.experiment import Progress, no_progress
from filterd.toolbox.models import TextbookModel

SHARES = (0.6, 0.2, 0.2)
SMOOTHINGS = (0.25, 0.5, 1.0, 2.0, 4.0)
LAMBDAS = (1.0, 0.3, 3.0, 0.1, 0.03, 0.01, 0.001)  # A tie goes to the earliest.
THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
# The cost of a wrong verdict, if an unsure one costs 1. The default thresholds are optimal for these costs.
COST_OF_FLAGGED_HAM, COST_OF_PASSED_SPAM, COST_OF_WRONG_LABEL = 19, 4, 1
MIN_WRONG_PREDICTIONS = 100


class Tuning(msgspec.Struct, frozen=True):
    """The chosen settings. `dev_losses` is each smoothing's cross entropy, or the textbook model's error rate."""

    settings: dict[str, float]
    dev_losses: dict[float, float]
    test: Evaluation


def three_parts(lessons: Lessons, seed: int) -> list[Lessons]:
    parts = split(lessons, SHARES, seed)
    if any(len({label for label, _ in part}) < 2 for part in parts):
        raise InvalidInputError("too few messages to split in three: tuning needs two labels with 5 or more each")
    return parts


def tune(
    config: ClassifierConfig, train: Lessons, dev: Lessons, test: Lessons, progress: Progress = no_progress
) -> Tuning:
    read = cache(sample_reader(config))

    def trials_with(settings: dict[str, float], held_out: Lessons) -> list[Trial]:
        model = InMemoryClassifier(config.model_copy(update=settings), read)
        model.learn_all(train)
        return score(model, held_out)

    candidates = sorted({config.smoothing, *SMOOTHINGS})
    trials = {each: trials_with({"smoothing": each}, dev) for each in progress(candidates, "tuning", len(candidates))}
    losses = {each: log_losses(trials[each]) for each in candidates}
    better = [each for each in candidates if _is_significant(losses[config.smoothing] - losses[each])]
    smoothing = min(better, key=lambda each: losses[each].mean(), default=config.smoothing)
    settings = {"smoothing": smoothing, **thresholds(config, trials[smoothing])}
    means = {each: float(loss.mean()) for each, loss in losses.items()}
    return Tuning(settings, means, summarise(config.labels, trials_with(settings, test)))


def tune_textbook(
    labels: Sequence[str], train: Lessons, dev: Lessons, test: Lessons, progress: Progress = no_progress
) -> Tuning:
    model = TextbookModel(labels)
    model.read = cache(model.read)
    model.learn_all(train)
    losses = {}
    for smoothing in progress(LAMBDAS, "tuning λ", len(LAMBDAS)):
        model.bayes.smoothing = smoothing
        losses[smoothing] = float(errors(score(model, dev)).mean())
    model.bayes.smoothing = best = min(losses, key=losses.__getitem__)
    return Tuning({"lambda": best}, dict(sorted(losses.items())), summarise(labels, score(model, test)))


def thresholds(config: ClassifierConfig, trials: Sequence[Trial]) -> dict[str, float]:
    def predictions(label: str | None = None) -> list[tuple[float, bool]]:
        pairs = ((trial, label or trial.verdict.best or "") for trial in trials)
        return [(trial.verdict.probabilities[predicted], trial.truth == predicted) for trial, predicted in pairs]

    if not isinstance(config, SpamConfig):
        return {"threshold": choose_threshold(predictions(), config.threshold, THRESHOLDS, COST_OF_WRONG_LABEL)}
    likely = [each for each in THRESHOLDS if each > 0.5]
    spam = choose_threshold(predictions(SPAM), config.spam_threshold, likely, COST_OF_FLAGGED_HAM)
    ham = choose_threshold(predictions(HAM), 1 - config.ham_threshold, likely, COST_OF_PASSED_SPAM)
    return {"spam_threshold": spam, "ham_threshold": min(spam, round(1 - ham, 12))}


def choose_threshold(
    predictions: Sequence[tuple[float, bool]], current: float, candidates: Iterable[float], cost: float
) -> float:
    """Each prediction is (probability, is right). One that reaches the threshold earns 1, or loses `cost` if wrong.

    Any gain raises the threshold. Lowering it takes a significant gain, and enough wrong predictions to judge the risk.

    >>> choose_threshold([(0.96, False), (0.99, True)], 0.95, [0.8, 0.98], cost=19)
    0.98
    >>> choose_threshold([(0.85, True)] * 10 + [(0.01, False)] * 10, 0.95, [0.8, 0.98], cost=19)
    0.95
    """
    probabilities, right = np.transpose(predictions)

    def gains(threshold: float) -> Floats:
        """What each prediction earns at `threshold`, less what it earns at `current`."""
        passed = (probabilities >= threshold).astype(np.float64) - (probabilities >= current)
        gained: Floats = passed * np.where(right, 1, -cost)
        return gained

    def is_safe(threshold: float) -> bool:
        """Whether lowering to it would still pay after one more wrong prediction than was seen."""
        return (right == 0).sum() >= MIN_WRONG_PREDICTIONS and _is_significant(np.append(gains(threshold), -cost))

    allowed = [each for each in candidates if each > current or is_safe(each)]
    return max([current, *allowed], key=lambda each: (gains(each).sum(), -abs(each - current)))


def _is_significant(gains: Floats) -> bool:
    """Whether their sum is more than two standard errors above 0."""
    return bool(gains.sum() > 2 * gains.std() * sqrt(len(gains)))
