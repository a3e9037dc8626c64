"""A router's Gibbs pass: a chain for each fold of held-out lessons, the choice of β, and a last chain with them all.

It changes nothing that it is given. Where it has no layer to offer, it says why. docs/unlabeled.md gives the reasons.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from filterd.model.bayes import Floats, NaiveBayes, Sample
from filterd.model.blending import Trials, choose, nested_errors
from filterd.model.fitting import Fit, fit
from filterd.model.folds import hold_out
from filterd.model.gibbs import FREE, Sampler, Tempering, anchored, chain_for, tempered
from filterd.model.layer import Layer, Singles, chosen_slots
from filterd.model.vectors import vectorize
from filterd.sequences import Mapped

# The fields that say what a message is about, and whom it is from.
POOL_FIELDS = ("subject", "address", "word", "quote", "url")
MIN_POOL = 100
# Lessons past this many teach the lessons' model alone, which can only count against the pool.
MAX_CLAMPED = 20_000

T = TypeVar("T")
Lessons = Sequence[tuple[int, Sample]]
Progress = Callable[[float], None]


class Absorption(NamedTuple):
    """Errors are shares of the `held_out` lessons. `layer` is None where `beta` is 0, and `why_not` then says why."""

    layer: Layer | None
    beta: float
    error_before: float | None
    error_after: float | None
    held_out: int
    why_not: str | None


class _Fold(NamedTuple):
    """Held-out lessons, and their scores under a model of the others. Of two labels, that `anchor` holds the chain."""

    held: NDArray[np.intp]
    scores: Floats
    leads_once_taught: list[float]
    anchor: NaiveBayes | None


def absorb(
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
) -> Absorption:
    """`lessons` come in the refit's order, and `model` is theirs.

    `audited` are the indexes of the lessons that are a random sample of mail. `progress` is told the share done.
    """
    if len(pool) < MIN_POOL:
        return _unmeasured(f"a pass needs {MIN_POOL} unlabeled messages, and the pool has {len(pool)}")
    rng, read = np.random.default_rng(seed), np.isin(fields, POOL_FIELDS)
    taught = [(label, chosen_slots(sample, read)) for label, sample in lessons]
    answers = np.array([label for label, _ in taught], np.intp)
    if untaught := [name for label, name in enumerate(labels) if label not in answers]:
        return _unmeasured(f"the label {untaught[0]} has no lessons")
    if not (held_out := hold_out(answers, audited, rng)):
        return _unmeasured("there are too few lessons to hold any out")

    refit = partial(fit, labels=len(labels), start=start, bits=bits, smoothing=smoothing)
    folds = [_fold(lessons, held, refit) for held in _reported(held_out, progress, 0, 0.1)]
    whole = _Fold(answers[:0], np.empty((0, len(labels))), [], model if len(labels) == 2 else None)
    chains = _Chains(taught, _reported(pool, progress, 0.1, 0.6), [*folds, whole], read, bits)
    opinions = [chains.opinions(at, rng) for at in _reported(range(len(folds)), progress, 0.6, 0.95)]
    held, scores, leads, _ = zip(*folds, strict=True)
    trials = Trials(answers[np.concatenate(held)], *map(np.concatenate, (scores, opinions, leads)))

    chooser = partial(choose, lessons_a_label=len(lessons) / len(labels))
    beta, blend = chooser(trials)
    size = len(trials.answers)
    before, after = trials.errors(trials.scores) / size, nested_errors(trials, chooser) / size
    if not beta or after > before:
        progress(1)
        return Absorption(None, 0, before, before, size, "the pool did not help on held-out lessons")
    layer = Layer(read, chains.slots, chains.idf, chains.weights(len(folds), rng), blend)
    progress(1)
    return Absorption(layer, beta, before, after, size, None)


class _Chains:
    """The lessons and the pool as rows, over which a chain runs for each fold. The pool is read only once."""

    def __init__(
        self,
        taught: Sequence[tuple[int, NDArray[np.uint32]]],
        pool: Iterable[Sample],
        folds: Sequence[_Fold],
        read: NDArray[np.bool_],
        bits: int,
    ) -> None:
        self._folds, labels = folds, folds[0].scores.shape[1]
        self._lessons = np.union1d(np.arange(len(taught))[:MAX_CLAMPED], np.concatenate([f.held for f in folds]))
        answers, messages = map(list, zip(*(taught[at] for at in self._lessons), strict=True))
        anchors = []
        for sample in pool:
            messages.append(chosen_slots(sample, read))
            anchors.append(np.array([fold.anchor.scores(sample) for fold in folds if fold.anchor], np.float32))
        self._anchors = np.array(anchors)
        self._given = np.array(answers + [FREE] * len(anchors), np.intp)
        self._rows, self.slots, self.idf = vectorize(messages, bits, labels)
        self._sampler, self._chain = Sampler(self._rows, labels), chain_for(labels)

    def opinions(self, at: int, rng: np.random.Generator) -> Singles:
        """Of the lessons that this fold holds out."""
        opinions: Singles = self._rows[self._held(at)] @ self.weights(at, rng)
        return opinions

    def weights(self, at: int, rng: np.random.Generator) -> Singles:
        given = self._given.copy()
        given[self._held(at)] = FREE
        shares = self._sampler.run(given, self._tempering(at), self._chain, rng)
        # Held-out lessons stand for mail yet to come, which is not in the counts that judge it.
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


def _fold(lessons: Lessons, held: NDArray[np.intp], refit: Callable[[Lessons], Fit]) -> _Fold:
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


def _unmeasured(why_not: str) -> Absorption:
    return Absorption(None, 0, None, None, 0, why_not)


def _reported(items: Sequence[T], progress: Progress, start: float, end: float) -> Iterator[T]:
    for done, item in enumerate(items):
        progress(start + (end - start) * done / len(items))
        yield item
