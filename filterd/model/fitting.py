"""The refit: fresh counts from every lesson, and the weights under which they would have predicted the lessons best.

A lesson is scored while it is not counted, so the weights are fitted to evidence that had not seen its answer. The same
lessons in the same order give the same model. Until two labels are taught the weights stay the initial ones.
"""

from collections.abc import Sequence
from math import log2

import numpy as np
from numpy.typing import NDArray

from filterd.model.bayes import (
    Floats,
    Increment,
    NaiveBayes,
    Sample,
    Weights,
    initial_weights,
    softmax,
)
from filterd.sequences import Mapped

# Precisions of the Gaussian priors, which hold the weights near their initial values until the lessons say otherwise.
WEIGHT_PRECISION = 4.0
BIAS_PRECISION = 2.0
# Above 0, so that a lesson always moves every field towards its label.
MIN_WEIGHT = 0.05
MAX_BIAS = 1.0
MIN_SURPRISE_TO_REVIEW = 0.03

_MAX_IMPORTANCE = 10
_MAX_EVIDENCE = 1_000_000
_NEWTON_STEPS = 12
_MAX_STEP = 1.0


def fit(
    lessons: Sequence[tuple[int, Sample]], labels: int, start: Sequence[float], bits: int, smoothing: float
) -> tuple[NaiveBayes, list[Increment]]:
    """Replay `lessons` in order. The model's counts are the sum of the increments, one for each lesson.

    `start` has each field's initial weight.
    """
    model, fields = NaiveBayes(labels, bits, smoothing, initial_weights(start, labels)), len(start)
    first = max(0, len(lessons) - _MAX_EVIDENCE // (labels * fields))
    evidences, increments = np.empty((len(lessons) - first, labels, fields)), []
    for row, (label, sample) in enumerate(lessons, start=-first):
        evidence, increment = _teach(model, sample, label)
        increments.append(increment)
        if row >= 0:
            evidences[row] = evidence
    # A lesson may have surprised only because it came early, so it is judged again, against all the others.
    doubtful = [at for at in range(first, len(lessons)) if increments[at].surprise >= MIN_SURPRISE_TO_REVIEW]
    for at, (label, sample) in zip(doubtful, Mapped(lessons.__getitem__, doubtful), strict=True):
        model.subtract(sample.slots, increments[at])
        evidences[at - first], increments[at] = _teach(model, sample, label)
    answers = np.array([increment.label for increment in increments[first:]], np.intp)
    if len(np.unique(answers)) > 1:
        weights, bias = _most_probable_weights(evidences, answers, np.array(start))
        model.weights = Weights(tuple(weights.tolist()), tuple(bias.tolist()))
    return model, increments


def _teach(model: NaiveBayes, sample: Sample, label: int) -> tuple[Floats, Increment]:
    """The evidence before the lesson was counted, and what it added."""
    evidence = model.evidence(sample)
    increment = model.increment_for(evidence, len(sample.slots), label)
    model.add(sample.slots, increment)
    return evidence, increment


def _most_probable_weights(evidences: Floats, answers: NDArray[np.intp], start: Floats) -> tuple[Floats, Floats]:
    """Multinomial logistic regression, by damped Newton steps on the field weights and the biases in turn."""
    _, labels, fields = evidences.shape
    weights, bias = start, np.zeros(labels)
    truth = np.eye(labels)[answers]
    importance = _importance(answers)[:, None]
    precision, bias_precision = WEIGHT_PRECISION / log2(labels), BIAS_PRECISION * log2(2 * labels)
    for _ in range(_NEWTON_STEPS):
        p = softmax(np.einsum("nkf,f->nk", evidences, weights) + bias)
        errors, spread = importance * (p - truth), importance * p
        centred = evidences - np.einsum("nk,nkf->nf", p, evidences)[:, None]
        gradient = np.einsum("nk,nkf->f", errors, centred) + precision * (weights - start)
        hessian = np.einsum("nkf,nkg->fg", centred * spread[:, :, None], centred) + precision * np.eye(fields)
        weights = _newton_step(weights, gradient, hessian)
        bias -= (errors.sum(0) + bias_precision * bias) / (2 * (spread * (1 - p)).sum(0) + bias_precision)
        bias = bias.clip(-MAX_BIAS, MAX_BIAS)
    return weights, bias


def _importance(answers: NDArray[np.intp]) -> Floats:
    """Every label weighs the same in all, since its share of the lessons is not its share of the mail.

    >>> _importance(np.array([0, 0, 0, 0, 1])).tolist()
    [0.625, 0.625, 0.625, 0.625, 2.5]
    """
    _, which, lessons = np.unique(answers, return_inverse=True, return_counts=True)
    importance: Floats = np.minimum(len(answers) / (len(lessons) * lessons), _MAX_IMPORTANCE)[which]
    return importance


def _newton_step(weights: Floats, gradient: Floats, hessian: Floats) -> Floats:
    """A weight that rests on the minimum and is pushed against it stays out of the step."""
    free = (weights > MIN_WEIGHT) | (gradient < 0)
    step = np.zeros_like(weights)
    step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
    moved: Floats = np.maximum(weights - step / max(1, np.abs(step).max() / _MAX_STEP), MIN_WEIGHT)
    return moved
