"""Runs a router's Gibbs pass, which learns a layer from the lessons and the pool of unlabeled mail.

It runs a chain for each fold of held-out lessons and chooses β from the results. If the pool helped, a last chain over
all lessons gives the layer. Otherwise the result says why there is none. No argument is changed.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from filterd.model.arrays import Floats, Floats32
from filterd.model.bayes import NaiveBayes, Sample, chosen_slots
from filterd.model.fitting import FittedModel, fit
from filterd.model.router_gibbs.layer import Layer
from filterd.model.router_gibbs.sampler import FREE, GibbsSampler, Tempering, anchored, chain_for, tempered, vectorize
from filterd.model.router_gibbs.validation import Trials, choose, hold_out, nested_errors
from filterd.sequences import Mapped

# The fields that say what a message is about, and whom it is from.
POOL_FIELDS = ("subject", "address", "word", "quote", "url")
MIN_POOL = 100
# Chains take in only this many lessons. The model that the pool must beat has them all, so this cannot favour the pool.
MAX_CLAMPED = 20_000

T = TypeVar("T")
Lessons = Sequence[tuple[int, Sample]]
Progress = Callable[[float], None]


class RouterPassResult(NamedTuple):
    """A pass's result. Errors are shares of the `held_out` lessons. If `beta` is 0, `why_not` replaces `layer`."""

    layer: Layer | None
    beta: float
    error_before: float | None
    error_after: float | None
    held_out: int
    why_not: str | None


class _Fold(NamedTuple):
    """Held-out lessons, and their scores under a model of the rest. With two labels, that model is the `anchor`."""

    held: NDArray[np.intp]
    scores: Floats
    leads_once_taught: list[float]
    anchor: NaiveBayes | None


def build_layer(
    lessons: Lessons,
    pool: Sequence[Sample],
    *,
    labels: Sequence[str],
    fields: tuple[str, ...],
    start: Sequence[float],
    bits: int,
    smoothing: float,
    model: NaiveBayes,
    seed: int,
    audited: Collection[int] = (),
    progress: Progress = lambda _: None,
) -> RouterPassResult:
    """`lessons` come in the refit's order, and `model` was fitted to them.

    `audited` are the indexes of the lessons that are a random sample of mail. `progress` is told the share done.
    """
    if len(pool) < MIN_POOL:
        return _skipped(f"a pass needs {MIN_POOL} unlabeled messages, and the pool has {len(pool)}")
    rng, is_read = np.random.default_rng(seed), np.isin(fields, POOL_FIELDS)
    taught = [(label, chosen_slots(sample, is_read)) for label, sample in lessons]
    answers = np.array([label for label, _ in taught], np.intp)
    if untaught := [name for label, name in enumerate(labels) if label not in answers]:
        return _skipped(f"the label {untaught[0]} has no lessons")
    if not (held_out := hold_out(answers, audited, rng)):
        return _skipped("there are too few lessons to hold any out")

    refit = partial(fit, labels=len(labels), start=start, bits=bits, smoothing=smoothing)
    folds = [_fold(lessons, held, refit) for held in _with_progress(held_out, progress, 0, 0.1)]
    whole = _Fold(answers[:0], np.empty((0, len(labels))), [], model if len(labels) == 2 else None)
    chains = _Chains(taught, _with_progress(pool, progress, 0.1, 0.6), [*folds, whole], is_read, bits)
    opinions = [chains.opinions(at, rng) for at in _with_progress(range(len(folds)), progress, 0.6, 0.95)]
    held, scores, leads, _ = zip(*folds, strict=True)
    trials = Trials(answers[np.concatenate(held)], *map(np.concatenate, (scores, opinions, leads)))

    chooser = partial(choose, lessons_per_label=len(lessons) / len(labels))
    beta, blend = chooser(trials)
    size = len(trials.answers)
    before, after = trials.errors(trials.scores) / size, nested_errors(trials, chooser) / size
    if not beta or after > before:
        progress(1)
        return RouterPassResult(None, 0, before, before, size, "the pool did not help on held-out lessons")
    layer = Layer(is_read, chains.slots, chains.idf, chains.weights(len(folds), rng), blend)
    progress(1)
    return RouterPassResult(layer, beta, before, after, size, None)


class _Chains:
    """The lessons and the pool as one matrix, over which each fold runs a chain. The pool is read only once."""

    def __init__(
        self,
        taught: Sequence[tuple[int, NDArray[np.uint32]]],
        pool: Iterable[Sample],
        folds: Sequence[_Fold],
        is_read: NDArray[np.bool_],
        bits: int,
    ) -> None:
        self._folds, labels = folds, folds[0].scores.shape[1]
        self._lessons = np.union1d(np.arange(len(taught))[:MAX_CLAMPED], np.concatenate([f.held for f in folds]))
        answers, messages = map(list, zip(*(taught[at] for at in self._lessons), strict=True))
        anchors = []
        for sample in pool:
            messages.append(chosen_slots(sample, is_read))
            anchors.append(np.array([fold.anchor.scores(sample) for fold in folds if fold.anchor], np.float32))
        self._anchors = np.array(anchors)
        self._given = np.array(answers + [FREE] * len(anchors), np.intp)
        self._rows, self.slots, self.idf = vectorize(messages, bits, labels)
        self._sampler, self._chain = GibbsSampler(self._rows, labels), chain_for(labels)

    def opinions(self, at: int, rng: np.random.Generator) -> Floats32:
        """The pool's logits for the lessons that fold number `at` holds out."""
        opinions: Floats32 = self._rows[self._held(at)] @ self.weights(at, rng)
        return opinions

    def weights(self, at: int, rng: np.random.Generator) -> Floats32:
        given = self._given.copy()
        given[self._held(at)] = FREE
        shares = self._sampler.run(given, self._tempering(at), self._chain, rng)
        # Held-out lessons stand in for future mail, so their own draws must not be in the counts that score them.
        shares[self._held(at)] = 0
        return self._sampler.weights(shares)

    def _held(self, at: int) -> NDArray[np.intp]:
        return self._lessons.searchsorted(self._folds[at].held)

    def _tempering(self, at: int) -> Tempering:
        if not self._folds[at].anchor:
            return tempered
        scores = np.pad(self._anchors[:, at], ((len(self._lessons), 0), (0, 0)))
        scores[self._held(at)] = self._folds[at].scores
        return anchored(scores, self._given == FREE)


def _fold(lessons: Lessons, held: NDArray[np.intp], refit: Callable[[Lessons], FittedModel]) -> _Fold:
    model = refit(Mapped(lessons.__getitem__, np.delete(np.arange(len(lessons)), held).tolist())).model
    unseen = [lessons[at] for at in held.tolist()]
    scores = np.array([model.scores(sample) for _, sample in unseen])
    leads = [_lead_once_taught(model, *lesson) for lesson in unseen]
    return _Fold(held, scores, leads, model if scores.shape[1] == 2 else None)


def _lead_once_taught(model: NaiveBayes, label: int, sample: Sample) -> float:
    """How far this lesson alone would put its label ahead of the next. The model is left as it was."""
    counted = sample.distinct(), model.increment(sample, label)
    model.add(*counted)
    scores = model.scores(sample)
    model.subtract(*counted)
    return float(scores[label] - np.delete(scores, label).max())


def _skipped(why_not: str) -> RouterPassResult:
    return RouterPassResult(None, 0, None, None, 0, why_not)


def _with_progress(items: Sequence[T], progress: Progress, start: float, end: float) -> Iterator[T]:
    for done, item in enumerate(items):
        progress(start + (end - start) * done / len(items))
        yield item
