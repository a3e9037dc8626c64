"""The refit: replays a classifier's ledger into a new generation, and publishes it whole or not at all.

Lessons go on arriving meanwhile. The refit takes them in afterwards, and makes them wait only for its last step.
"""

import time
from collections.abc import Callable, Mapping

import msgspec
import numpy as np

from filterd.background import run_abandonable
from filterd.config.schema import ClassifierConfig
from filterd.engine.learning.gain import LESSONS_JUDGED, fitness
from filterd.engine.learning.replay import replay
from filterd.engine.scoring.classifier import Classifier, first_generation, recipe_for, sample_of
from filterd.engine.scoring.replica import Replica
from filterd.model.bayes import Sample
from filterd.model.guesses import Guesses
from filterd.store.connection import Store
from filterd.store.counts import Counted, Counts, Gain, Generation
from filterd.store.ledger import Ledger, Lesson, TaughtExcerpt
from filterd.store.packing import unpack_excerpt
from filterd.store.staging import Staging

FEW = 50  # So few lessons are taken in during the pause, which keeps it short.

Sampler = Callable[[str], Sample]
Fit = Callable[[ClassifierConfig, int, Mapping[str, Lesson], Sampler, Guesses | None], Classifier]


async def refit(
    store: Store,
    name: str,
    config: ClassifierConfig,
    unless_after: str = "",
    keep_guesses: bool = False,
    fit: Fit = replay,
) -> Generation:
    """With `unless_after`, the origin of a generation, a later one that another trainer published will do."""
    staging = Staging(store, name)
    async with staging.lease():
        current = (await Counts(store, name).head(first_generation(config))).generation
        if unless_after not in ("", current.origin):
            return current
        return await _Refit(store, name, staging, config).run(current, keep_guesses, fit)


class _Refit:
    _classifier: Classifier
    _lessons: dict[str, TaughtExcerpt]

    def __init__(self, store: Store, name: str, staging: Staging, config: ClassifierConfig) -> None:
        self._store, self._name = store, name
        self._ledger = Ledger(store, name)
        self._staging = staging
        self._config = config
        self._recipe = recipe_for(config)

    async def run(self, current: Generation, keep_guesses: bool, fit: Fit) -> Generation:
        await self._staging.begin()
        await self._ledger.unnote_renamed(self._recipe.labels)
        # A lesson whose label has left the configuration stays in the ledger, uncounted.
        self._lessons = await self._ledger.taught_excerpts(self._recipe.labels)
        lessons = {id: each.lesson for id, each in self._lessons.items()}
        before = await Replica(self._store, self._name, self._config).sync() if current.recipe == self._recipe else None
        guesses = before.guesses if before and keep_guesses else None
        # In a thread, so that the lease is renewed meanwhile.
        self._classifier = await run_abandonable(fit, self._config, current.number + 1, lessons, self._sample, guesses)
        gain = self._gain(before) if lessons and before and before.sizes.total() else None
        del before
        if self._classifier.guesses:
            await self._staging.put_layer(self._classifier.guesses.pack())
        for label, column in enumerate(self._classifier.bayes.counts.T):
            await self._staging.put_column(label, column)
        await self._staging.put_increments(self._classifier.increments)
        while True:
            if await self._take_in_touched() > FEW:
                continue
            await self._staging.pause_lessons()
            await self._take_in_touched()
            generation = msgspec.structs.replace(self._classifier.generation, time=time.time(), gain=gain)
            if await self._staging.publish(generation):
                return generation

    def _gain(self, before: Classifier) -> Gain:
        """Ids are hashes, so the highest are a random sample."""
        ids = sorted(self._lessons)[-LESSONS_JUDGED:]
        judged = {id: (self._lessons[id].lesson.label, self._sample(id)) for id in ids}
        return Gain(len(ids), fitness(before, judged), fitness(self._classifier, judged))

    def _sample(self, id: str) -> Sample:
        return sample_of(unpack_excerpt(self._lessons[id].packed_excerpt), self._recipe)

    async def _take_in_touched(self) -> int:
        ids = await self._staging.take_touched()
        if not ids:
            return 0
        lessons = await self._ledger.taught_excerpts(self._recipe.labels, ids)
        changes = []
        for id in ids:
            if increment := self._classifier.increments.get(id):
                changes.append(Counted(self._sample(id).distinct(), increment))
                self._classifier.uncount(id, changes[-1])
            if taught := lessons.get(id):
                self._lessons[id] = taught
                changes.append(self._classifier.weigh(id, self._sample(id), taught.lesson))
                self._classifier.count(id, changes[-1])
        await self._restage(changes)
        await self._staging.drop_increments(ids)
        await self._staging.put_increments({id: self._classifier.increments[id] for id in lessons})
        return len(ids)

    async def _restage(self, changes: list[Counted]) -> None:
        counts = self._classifier.bayes.counts
        for label in {increment.label for _, increment in changes}:
            changed = [slots for slots, increment in changes if increment.label == label]
            await self._staging.put_slots(label, np.unique(np.concatenate(changed)), counts[:, label])
