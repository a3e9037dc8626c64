"""A Gibbs pass over the pool, from the store and back. It imports SciPy, so workers never import it.

The pass writes only its layer, in one step at its end. Lessons are counted as usual meanwhile, and a pass that is
killed leaves the model as it was.
"""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from filterd.config.schema import SpamConfig
from filterd.engine.background import run_abandonable
from filterd.engine.engine import Engine
from filterd.engine.scoring.classifier import recipe_for, sample_of
from filterd.errors import FrozenError
from filterd.mail.excerpt import Message
from filterd.model.absorption import Absorption, absorb
from filterd.sequences import Mapped
from filterd.store.audits import Audits
from filterd.store.freeze import read_freeze
from filterd.store.packing import unpack_excerpt
from filterd.store.passes import Passes, PassReport
from filterd.store.staging import Staging

Progress = Callable[[float], None]


async def gibbs_pass(
    engine: Engine,
    name: str,
    seed: int = 0,
    progress: Progress = lambda _: None,
    wanted: Callable[[PassReport | None], bool] = lambda _: True,
) -> PassReport | None:
    """`wanted` is asked once the lease is held, with the last report: another host may just have run the pass."""
    if await read_freeze(engine.store):
        raise FrozenError
    staging = Staging(engine.store, name)
    async with staging.lease():
        if not wanted(await Passes(engine.store, name).report()):
            return None
        report = PassReport("running", time.time(), (await engine.replicas[name].head()).generation.number)
        await staging.record_pass(report)
        pool = await engine.pool.unlabeled(name, engine.config.gibbs.pool_size, seed)
        found = await _absorb(engine, name, pool, seed, progress)
        was_measured = found.error_before is not None
        report = replace(
            report,
            state="finished" if was_measured else "skipped",
            time=time.time(),
            pooled=len(pool),
            held_out=found.held_out,
            beta=found.beta if was_measured else None,
            error_before=found.error_before,
            error_after=found.error_after,
            why_not=found.why_not,
        )
        await staging.record_pass(report, found.layer)
        return report


async def _absorb(engine: Engine, name: str, pool: Sequence[Message], seed: int, progress: Progress) -> Absorption:
    classifier = await engine.replicas[name].sync()
    config, recipe = classifier.config, classifier.recipe
    if recipe != recipe_for(config):
        return Absorption(None, 0, None, None, 0, "the configuration has changed, and a refit must come first")
    taught = await engine.teacher(name).ledger.labelled_excerpts(recipe.labels) if pool else {}
    ids, audited = sorted(taught), await Audits(engine.store, name).answers()
    lessons = Mapped(
        lambda lesson: (recipe.labels.index(lesson.label), sample_of(unpack_excerpt(lesson.packed_excerpt), recipe)),
        [taught[id] for id in ids],
    )
    return await run_abandonable(
        absorb,
        lessons,
        Mapped(lambda message: sample_of(message.excerpt, recipe), pool),
        labels=recipe.labels,
        fields=recipe.fields,
        start=recipe.initial_weights,
        bits=recipe.bits,
        smoothing=recipe.smoothing,
        model=classifier.bayes,
        guard=(config.ham_threshold, config.spam_threshold) if isinstance(config, SpamConfig) else None,
        seed=seed,
        audited=[at for at, id in enumerate(ids) if id in audited],
        progress=progress,
    )
