"""A Gibbs pass over the pool, from the store and back. It imports SciPy, so workers never import it.

The pass writes only what it found, in one step at its end. Lessons are counted as usual meanwhile, and a pass that is
killed leaves the model as it was.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from filterd.background import run_abandonable
from filterd.config.values import SPAM
from filterd.engine.engine import Engine
from filterd.engine.learning.gain import LESSONS_JUDGED, fitness
from filterd.engine.scoring.classifier import Classifier, recipe_for, sample_of
from filterd.errors import FrozenError
from filterd.model.absorbed import Absorbed, ids_of, nothing_absorbed
from filterd.model.absorption import absorb
from filterd.model.guesses import Guesses
from filterd.model.guessing import Delivery, NewMessage, guess
from filterd.sequences import Mapped
from filterd.store.audits import Audits
from filterd.store.counts import ModelState
from filterd.store.freeze import read_freeze
from filterd.store.history import PastMessage
from filterd.store.packing import unpack_excerpt
from filterd.store.passes import Passes, PassReport
from filterd.store.staging import Staging

Progress = Callable[[float], None]


class _Found(NamedTuple):
    report: PassReport
    layer: bytes = b""
    absorbed: bytes = b""


async def gibbs_pass(
    engine: Engine,
    name: str,
    seed: int = 0,
    progress: Progress = lambda _: None,
    wanted: Callable[[ModelState, PassReport | None], bool] = lambda *_: True,
) -> PassReport | None:
    """`wanted` is asked once the lease is held, with the last report: another host may just have run the pass."""
    if await read_freeze(engine.store):
        raise FrozenError
    staging = Staging(engine.store, name)
    async with staging.lease():
        if not wanted(await engine.replicas[name].head(), await Passes(engine.store, name).report()):
            return None
        classifier = await engine.replicas[name].sync()
        running = PassReport("running", time.time(), classifier.generation.number)
        await staging.record_pass(running)
        if classifier.recipe != recipe_for(classifier.config):
            found = _skipped(running, "the configuration has changed, and a refit must come first")
        elif classifier.recipe.weighs_reports:
            found = await _spam_pass(engine, classifier, running, seed, progress)
        else:
            found = await _router_pass(engine, name, classifier, running, seed, progress)
        report = replace(found.report, time=time.time())
        await staging.record_pass(report, found.layer, found.absorbed, engine.config.history.days)
        return report


def _skipped(report: PassReport, why_not: str | None) -> _Found:
    return _Found(replace(report, state="skipped", why_not=why_not))


async def _spam_pass(
    engine: Engine, classifier: Classifier, report: PassReport, seed: int, progress: Progress
) -> _Found:
    if not (settled := await engine.pool.settled(engine.config.gibbs)):
        return _skipped(report, "the pool has no mail that has been left alone for gibbs.settle_time")
    if untaught := [label for label in classifier.recipe.labels if not classifier.sizes[label]]:
        return _skipped(report, f"the label {untaught[0]} has no lessons")
    if not classifier.calibration:
        return _skipped(report, "there are too few lessons, and a refit must come first")
    absorbed = await Passes(engine.store, SPAM).absorbed() if classifier.guesses else nothing_absorbed()
    absorbed = absorbed[_are_among(absorbed, set(settled))]
    lessons = {id: classifier.increments[id] for id in classifier.increments.keys() & settled}
    known = set(ids_of(absorbed))
    new_ids = [id for id in settled if id not in known]
    deliveries = {past.id: found for past in await engine.history.find_all(new_ids) if (found := _delivery(past))}
    overruled = [id for id in ids_of(absorbed[absorbed["step"] > 0]) if id in lessons]
    excerpts = await engine.pool.stored.packed_excerpts([*deliveries, *overruled])
    gone = {*deliveries, *overruled} - excerpts.keys()  # The pool has moved on meanwhile.
    guessed = await run_abandonable(
        guess,
        classifier.raw_model(),
        classifier.calibration,
        np.array(classifier.generation.held_out),
        absorbed[~_are_among(absorbed, gone)],
        [NewMessage(id, deliveries.get(id)) for id in new_ids if id not in gone],
        lessons=lessons,
        sample_of=lambda id: sample_of(unpack_excerpt(excerpts[id]), classifier.recipe),
        fields=classifier.recipe.fields,
        seed=seed,
        progress=progress,
    )
    report = replace(
        await _with_errors(engine, classifier, guessed.guesses, report),
        state="finished",
        pooled=len(guessed.absorbed),
        beta=guessed.weight,
        why_not=None if guessed.weight else "nobody would have corrected this mail",
        report_rate=guessed.report_rate,
        missed=round(guessed.missed),
    )
    return _Found(report, guessed.guesses.pack(), guessed.absorbed.tobytes())


def _are_among(absorbed: Absorbed, ids: set[str]) -> NDArray[np.bool_]:
    return np.array([id in ids for id in ids_of(absorbed)], bool)


def _delivery(past: PastMessage) -> Delivery | None:
    if past.delivered_score is None:
        return None
    mailbox = " ".join(sorted(past.envelopes[0].recipients))
    return Delivery(past.delivered_score, past.verdicts[SPAM].label == SPAM, mailbox, past.author)


async def _with_errors(engine: Engine, classifier: Classifier, guesses: Guesses, report: PassReport) -> PassReport:
    """Adds the errors without and with the guesses, on a sample of an admin's lessons, each left out in turn."""
    ids = sorted(id for id, increment in classifier.increments.items() if not increment.claims)[-LESSONS_JUDGED:]
    taught = await engine.teacher(SPAM).ledger.taught_excerpts(classifier.recipe.labels, ids)
    lessons = {
        id: (lesson.label, sample_of(unpack_excerpt(packed), classifier.recipe))
        for id, (lesson, packed) in taught.items()
    }
    if not lessons:
        return report
    published = classifier.guesses
    classifier.use_guesses(guesses)
    try:
        before, after = (fitness(classifier, lessons, with_guesses).error for with_guesses in (False, True))
    finally:
        classifier.use_guesses(published)
    return replace(report, held_out=len(lessons), error_before=before, error_after=after)


async def _router_pass(
    engine: Engine, name: str, classifier: Classifier, report: PassReport, seed: int, progress: Progress
) -> _Found:
    recipe, pool = classifier.recipe, await engine.pool.unlabeled(name, engine.config.gibbs.pool_size, seed)
    taught = await engine.teacher(name).ledger.taught_excerpts(recipe.labels) if pool else {}
    ids, audited = sorted(taught), await Audits(engine.store, name).answers()
    lessons = Mapped(
        lambda each: (recipe.labels.index(each.lesson.label), sample_of(unpack_excerpt(each.packed_excerpt), recipe)),
        [taught[id] for id in ids],
    )
    found = await run_abandonable(
        absorb,
        lessons,
        Mapped(lambda message: sample_of(message.excerpt, recipe), pool),
        labels=recipe.labels,
        fields=recipe.fields,
        start=recipe.initial_weights,
        bits=recipe.bits,
        smoothing=recipe.smoothing,
        model=classifier.bayes,
        seed=seed,
        audited=[at for at, id in enumerate(ids) if id in audited],
        progress=progress,
    )
    report = replace(report, pooled=len(pool))
    if found.error_before is None:
        return _skipped(report, found.why_not)
    report = replace(
        report,
        state="finished",
        held_out=found.held_out,
        beta=found.beta,
        error_before=found.error_before,
        error_after=found.error_after,
        why_not=found.why_not,
    )
    return _Found(report, found.layer.pack() if found.layer else b"")
