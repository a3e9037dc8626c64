"""`filterd inspect`: prints the words and fields that best tell the labels apart."""

from pathlib import Path
from typing import Annotated

import typer

from filterd.admin.lessons import taught_messages
from filterd.amounts import counted
from filterd.cli.inputs import read_indexes
from filterd.cli.options import INDEX, IndexClassifier, Json, Preset, Seed
from filterd.cli.output import busy, print_json, print_table
from filterd.cli.runner import with_engine
from filterd.config.loading import load_config
from filterd.config.schema import ClassifierConfig
from filterd.engine import Engine
from filterd.errors import InvalidInputError
from filterd.toolbox import inspection
from filterd.toolbox.dataset import Lessons
from filterd.toolbox.inspection import Inspection


def inspect(
    context: typer.Context,
    index: Annotated[Path | None, INDEX] = None,
    classifier: IndexClassifier = None,
    preset: Preset = None,
    top: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="How many words.")] = 20,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    if index:
        _, chosen, [lessons] = read_indexes(load_config(context.obj), [index], classifier, preset)
    elif preset:
        raise InvalidInputError("--preset needs an INDEX")
    else:
        chosen, lessons = with_engine(context, lambda engine: _stored_lessons(engine, classifier or "spam"))
    with busy("inspecting"):
        found = inspection.inspect(chosen, lessons, top, seed)
    if json:
        print_json(found)
    else:
        _print_inspection(found)


async def _stored_lessons(engine: Engine, classifier: str) -> tuple[ClassifierConfig, Lessons]:
    name = engine.name(classifier)
    if not (lessons := await taught_messages(engine, name)):
        raise InvalidInputError(f"{name} has no lessons in the store ({engine.store.name}): teach it, or give an INDEX")
    return engine.replicas[name].config, lessons


def _print_inspection(found: Inspection) -> None:
    print(f"lessons: {sum(found.lessons.values())}, of {counted(sum(map(bool, found.lessons.values())), 'label')}")
    print(f"entropy of the labels: {found.entropy:.3f} bits\n")
    if found.remaining:
        fields = sorted(found.remaining.items(), key=lambda item: item[1])
        print_table(["given the field", "bits remain"], [(field, f"{bits:.3f}") for field, bits in fields])
    else:
        print("There are too few lessons to tell what remains given each field.")
    print()
    print_table(
        ["word", "field", "gain, bits", "messages", "points to"],
        [(each.word[:40], each.field, f"{each.gain:.4f}", each.messages, each.label) for each in found.words],
        "<<>><",
    )
