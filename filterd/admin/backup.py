"""Backup and restore of what people taught: the lessons, the model made of them, and the named tokens.

A restore changes lessons as any edit does, so the store is whole at every moment, and one that is cut short can be
run again. The history and the pool are not part of a backup.
"""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from filterd.amounts import counted
from filterd.config.schema import ClassifierConfig, Classifiers, LabelsConfig
from filterd.engine.engine import Engine
from filterd.engine.learning.bulk import bring_up_to_date
from filterd.engine.learning.precedence import forget
from filterd.engine.learning.refit import Sampler, refit
from filterd.engine.scoring.classifier import Classifier, recipe_for
from filterd.errors import InvalidInputError
from filterd.model.guesses import Guesses
from filterd.sequences import batches
from filterd.store import backup_file
from filterd.store.backup_file import Manifest, SavedClassifier, SavedLesson
from filterd.store.connection import SCAN_STEP
from filterd.store.counts import Counted, Generation, new_origin
from filterd.store.ledger import Ledger, Lesson
from filterd.store.packing import unpack_excerpt
from filterd.store.passes import Passes
from filterd.store.snapshot import snapshot
from filterd.store.staging import Staging


class Contents(msgspec.Struct, frozen=True):
    """`lessons` is by classifier."""

    time: float
    lessons: dict[str, int]
    tokens: list[str]


async def back_up(engine: Engine, path: Path) -> Contents:
    for replica in engine.replicas.values():
        await replica.head()  # Refuses a store of another format.
    lessons, had_contents = Counter[str](), backup_file.has_lessons(path)
    with backup_file.writing(path) as add:
        async for record in snapshot(engine.store, engine.replicas.keys() | await Ledger.classifiers(engine.store)):
            add(record)
            if isinstance(record, Manifest):
                manifest = record
            else:
                lessons[record.classifier] += 1
        if (
            had_contents and not lessons
        ):  # After a store is lost, the nightly backup must not destroy the last good one.
            raise InvalidInputError(
                f"the store ({engine.store.name}) has no lessons, so {str(path)!r}, which has, is kept"
            )
    return Contents(
        manifest.time, {name: lessons[name] for name in sorted(manifest.classifiers)}, list(manifest.tokens)
    )


async def restore(engine: Engine, path: Path, force: bool) -> Contents:
    manifest, lessons = backup_file.read(path)
    engine = _with_classifiers(engine, manifest)
    present = sum([sum((await engine.teacher(name).ledger.sizes()).values()) for name in manifest.classifiers])
    if present and not force:
        has = counted(present, "lesson")
        raise InvalidInputError(f"the store ({engine.store.name}) has {has}: give --force to replace what it holds")
    for name in manifest.classifiers:
        await bring_up_to_date(engine, name)
    tokens = [name for name, token in manifest.tokens.items() if await engine.tokens.stored.add(name, token)]
    restored = {}
    for name, saved in sorted(manifest.classifiers.items()):
        own = {each.id: each for each in lessons if each.classifier == name}
        await _restore_ledger(engine, name, saved, own)
        await _restore_model(engine, name, saved, own)
        restored[name] = len(own)
    return Contents(manifest.time, restored, tokens)


def _with_classifiers(engine: Engine, manifest: Manifest) -> Engine:
    """A classifier that the configuration lacks gets its lessons back too, ready for when it is listed."""
    saved = {
        name: LabelsConfig.model_construct(labels=each.generation.recipe.labels)
        for name, each in manifest.classifiers.items()
    }
    classifiers = Classifiers.model_validate(saved | engine.config.classifiers.by_name())
    return Engine(engine.config.model_copy(update={"classifiers": classifiers}), engine.store)


async def _restore_ledger(
    engine: Engine, name: str, saved: SavedClassifier, lessons: Mapping[str, SavedLesson]
) -> None:
    teacher = engine.teacher(name)
    for ids in batches(lessons, SCAN_STEP):
        entries = zip(ids, await teacher.ledger.entries(ids), strict=True)
        await teacher.revise(
            [id for id, now in entries if now and now.packed_excerpt != lessons[id].packed_excerpt], forget
        )
        await teacher.put([(id, lessons[id].lesson, unpack_excerpt(lessons[id].packed_excerpt)) for id in ids])
    await teacher.revise(await teacher.ledger.ids() - lessons.keys(), forget)
    await teacher.ledger.unnote_renamed(await teacher.ledger.renamed())
    for old, new in saved.renamed.items():
        await teacher.ledger.note_renamed(old, new)


async def _restore_model(engine: Engine, name: str, saved: SavedClassifier, lessons: Mapping[str, SavedLesson]) -> None:
    config = engine.replicas[name].config
    if saved.generation.recipe != recipe_for(config):
        await engine.refit(name, keep_guesses=False)
        return
    # The backup's guesses may hold this pool's mail already, so what was absorbed is not read again.
    absorbed = (await Passes(engine.store, name).absorbed()).copy()
    absorbed["mass"] = absorbed["step"] = 0
    generation = await refit(engine.store, name, config, fit=partial(_as_saved, saved.generation, lessons))
    if saved.layer and saved.last_pass:
        staging = Staging(engine.store, name)
        async with staging.lease():
            report = replace(saved.last_pass, generation=generation.number)
            await staging.record_pass(report, saved.layer, absorbed.tobytes(), engine.config.history.days)


def _as_saved(
    generation: Generation,
    saved: Mapping[str, SavedLesson],
    config: ClassifierConfig,
    number: int,
    lessons: Mapping[str, Lesson],
    sample: Sampler,
    _: Guesses | None,
) -> Classifier:
    """The very counts and weights of the backup, so that the verdicts are too. Other lessons count as new ones do."""
    classifier = Classifier(config, replace(generation, number=number, origin=new_origin()))
    same = {id: each.increment for id, each in saved.items() if each.increment and lessons.get(id) == each.lesson}
    for id in sorted(lessons, key=lambda id: (id not in same, id)):
        if id in same:
            classifier.count(id, Counted(sample(id).distinct(), same[id]))
        else:
            classifier.count(id, classifier.weigh(id, sample(id), lessons[id]))
    return classifier
