"""Chooses smoothing and thresholds on a dev part, and measures the choice once on a test part.

A setting moves only on evidence. Too few messages to split raise InvalidInputError.
"""

from collections.abc import Iterable, Sequence
from functools import cache
from math import sqrt

import msgspec
import numpy as np

from filterd.config.schema import ClassifierConfig, SpamConfig
from filterd.config.values import HAM, SPAM
from filterd.errors import InvalidInputError
from filterd.model.information import Floats
from filterd.toolbox.evaluation import Evaluation, Trial, errors, score, summarise, surprises
from filterd.toolbox.experiment import Progress, quietly
from filterd.toolbox.lessons import Lessons, split
from filterd.toolbox.models import ScratchModel, TextbookModel, sample_reader

SHARES = (0.6, 0.2, 0.2)
SMOOTHINGS = (0.25, 0.5, 1.0, 2.0, 4.0)
LAMBDAS = (1.0, 0.3, 3.0, 0.1, 0.03, 0.01, 0.001)  # Of equals, the earliest is chosen.
THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
# What a wrong verdict costs, in verdicts left unsure. These are the odds at which the default thresholds stand.
COST_OF_FLAGGED_HAM, COST_OF_PASSED_SPAM, COST_OF_WRONG_LABEL = 19, 4, 1
MIN_COUNTEREXAMPLES = 100


class Tuning(msgspec.Struct, frozen=True):
    """`dev_losses` has each smoothing tried: with its cross entropy, or with its error for the textbook model."""

    settings: dict[str, float]
    dev_losses: dict[float, float]
    test: Evaluation


def three_parts(lessons: Lessons, seed: int) -> list[Lessons]:
    parts = split(lessons, SHARES, seed)
    if any(len({label for label, _ in part}) < 2 for part in parts):
        raise InvalidInputError("too few messages to split in three: tuning needs two labels with 5 or more each")
    return parts


def tune(config: ClassifierConfig, train: Lessons, dev: Lessons, test: Lessons, progress: Progress = quietly) -> Tuning:
    read = cache(sample_reader(config))

    def trials_with(settings: dict[str, float], held_out: Lessons) -> list[Trial]:
        model = ScratchModel(config.model_copy(update=settings), read)
        model.learn_all(train)
        return score(model, held_out)

    candidates = sorted({config.smoothing, *SMOOTHINGS})
    trials = {each: trials_with({"smoothing": each}, dev) for each in progress(candidates, "tuning", len(candidates))}
    losses = {each: surprises(trials[each]) for each in candidates}
    better = [each for each in candidates if _is_clear(losses[config.smoothing] - losses[each])]
    smoothing = min(better, key=lambda each: losses[each].mean(), default=config.smoothing)
    settings = {"smoothing": smoothing, **thresholds(config, trials[smoothing])}
    means = {each: float(loss.mean()) for each, loss in losses.items()}
    return Tuning(settings, means, summarise(config.labels, trials_with(settings, test)))


def tune_textbook(
    labels: Sequence[str], train: Lessons, dev: Lessons, test: Lessons, progress: Progress = quietly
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
    def claims(label: str | None = None) -> list[tuple[float, bool]]:
        claimed = ((trial, label or trial.verdict.best or "") for trial in trials)
        return [(trial.verdict.probabilities[claim], trial.truth == claim) for trial, claim in claimed]

    if not isinstance(config, SpamConfig):
        return {"threshold": choose_threshold(claims(), config.threshold, THRESHOLDS, COST_OF_WRONG_LABEL)}
    likely = [each for each in THRESHOLDS if each > 0.5]
    spam = choose_threshold(claims(SPAM), config.spam_threshold, likely, COST_OF_FLAGGED_HAM)
    ham = choose_threshold(claims(HAM), 1 - config.ham_threshold, likely, COST_OF_PASSED_SPAM)
    return {"spam_threshold": spam, "ham_threshold": min(spam, round(1 - ham, 12))}


def choose_threshold(
    claims: Sequence[tuple[float, bool]], current: float, candidates: Iterable[float], cost: float
) -> float:
    """`claims` are (probability, whether it was right). One that passes gains 1 if right, and loses `cost` if wrong.

    Any gain raises the threshold. To lower it takes a clear gain, and enough wrong claims to show where those lie.

    >>> choose_threshold([(0.96, False), (0.99, True)], 0.95, [0.8, 0.98], cost=19)
    0.98
    >>> choose_threshold([(0.85, True)] * 10 + [(0.01, False)] * 10, 0.95, [0.8, 0.98], cost=19)
    0.95
    """
    probabilities, right = np.transpose(claims)

    def gains(threshold: float) -> Floats:
        passed = (probabilities >= threshold).astype(np.float64) - (probabilities >= current)
        gained: Floats = passed * np.where(right, 1, -cost)
        return gained

    def is_safe(threshold: float) -> bool:
        """It must still gain if one more claim than was seen goes wrong."""
        return (right == 0).sum() >= MIN_COUNTEREXAMPLES and _is_clear(np.append(gains(threshold), -cost))

    allowed = [each for each in candidates if each > current or is_safe(each)]
    return max([current, *allowed], key=lambda each: (gains(each).sum(), -abs(each - current)))


def _is_clear(gains: Floats) -> bool:
    """Whether they add up to more than two standard errors."""
    return bool(gains.sum() > 2 * gains.std() * sqrt(len(gains)))
