"""The options of the commands that study an index, and the classifier and lessons that they stand for."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from filterd.config.schema import ClassifierConfig, Config
    from filterd.toolbox.lessons import Lessons

INDEX = typer.Argument(metavar="INDEX", help="A file of `label path` lines.", readable=False, show_default=False)
AnyClassifier = Annotated[
    str | None, typer.Option("--classifier", metavar="NAME", help="By default spam, or the index's own labels.")
]
Preset = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="For an index's own labels: routing (default), short-text, sentiment, language."),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same result.")]


def read_indexes(
    config: "Config", indexes: list[Path], classifier: str | None, preset: str | None
) -> tuple[str, "ClassifierConfig", list["Lessons"]]:
    """The first index decides the labels. All are checked before a message is read."""
    from filterd.cli import inputs
    from filterd.importers.sources import read_index
    from filterd.toolbox.lessons import classifier_for

    tables = [read_index(index) for index in indexes]
    name, chosen = classifier_for(config, (label for label, _ in tables[0]), classifier, preset)
    streams = [inputs.lessons(rows, chosen.labels, config.max_message_size, "reading") for rows in tables]
    return name, chosen, [list(stream) for stream in streams]
