"""The commands that change the model: learn, forget, refit and gibbs."""

from collections import Counter
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from filterd.amounts import counted
from filterd.cli.options import Author, ClassifierName, DryRun, Ids, Json, Paths, login
from filterd.cli.output import busy, print_json, progress
from filterd.errors import FilterdError, InvalidInputError

if TYPE_CHECKING:
    from filterd.cli.material import Material
    from filterd.engine.engine import Engine

commands = typer.Typer()


def _column(holding: str) -> Any:
    return typer.Option(metavar="COLUMN", help=f"The name or number of the CSV column with {holding}.")


@commands.command()
def learn(
    context: typer.Context,
    label: Annotated[str | None, typer.Argument(metavar="LABEL", show_default=False)] = None,
    paths: Paths = None,
    index: Annotated[Path | None, typer.Option(metavar="FILE", help="A file of `label path` lines.")] = None,
    folders: Annotated[Path | None, typer.Option(metavar="DIR", help="Holds a mailbox for each label.")] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="A table with text and label columns.")] = None,
    text_column: Annotated[list[str] | None, _column("the text. Repeat it to join several")] = None,
    label_column: Annotated[str | None, _column("the label")] = None,
    subject_column: Annotated[str | None, _column("the subject")] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Of the CSV file, if not UTF-8.")] = None,
    renamings: Annotated[
        list[str] | None, typer.Option("--map", metavar="NAME=LABEL", help="The label for a folder's or row's name.")
    ] = None,
    skip_unknown: Annotated[bool, typer.Option("--skip-unknown", help="Skip folders or rows of no label.")] = False,
    ids: Ids = None,
    classifier: ClassifierName = "spam",
    author: Author = None,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Teach messages a label."""
    from filterd.cli.material import Material
    from filterd.cli.session import with_engine
    from filterd.importers.columns import Wanted
    from filterd.names import check_author

    material = Material(
        label=label,
        paths=paths or (),
        ids=ids or (),
        index=index,
        folders=folders,
        csv=csv,
        columns=Wanted(text_column or (), label_column, subject_column),
        encoding=encoding,
        renamings=renamings or (),
        skip_unknown=skip_unknown,
    )
    by = check_author(login() if author is None else author)
    with_engine(context, lambda engine: _learn(engine, engine.name(classifier), material, by, dry_run, json))


async def _learn(engine: "Engine", name: str, material: "Material", author: str, dry_run: bool, json: bool) -> None:
    from filterd.cli.session import where
    from filterd.engine.learning import bulk

    teacher = engine.teacher(name)
    reading = material.read(engine.replicas[name].config.labels, engine.config.max_message_size)
    recalled = [(teacher.label(material.label or ""), await engine.recall(id)) for id in material.ids]
    lessons = chain(recalled, reading.lessons)
    # A nightly import is no ruling on a night when it finds just one message.
    may_rule = not (material.index or material.folders or material.csv or any(map(Path.is_dir, material.paths)))
    if dry_run:
        outcomes, evicted = await bulk.rehearse(teacher, lessons, may_rule), 0
    else:
        try:
            outcomes = await bulk.teach(engine, name, lessons, author, may_rule=may_rule)
        except FilterdError:  # If reading failed part of the way, what was stored is counted too.
            await bulk.settle(engine, name)
            raise
        with busy("counting"):
            evicted = await bulk.settle(engine, name)
    counts = {kind: outcomes[kind] for kind in ("new", "moved", "known", "outranked")}
    if json:
        left_out = {"skipped": reading.skipped, "evicted": evicted}
        print_json({**counts, **left_out, "classifier": name, "dry_run": dry_run, "store": engine.store.name})
        return
    summary = "{new} new, {moved} moved, {known} already known".format_map(counts)
    print(f"{summary}; {where(engine, dry_run)}")
    if counts["outranked"]:
        print(
            f"{counts['outranked']} unchanged, because a report or a ruling disagrees; to overrule one, teach it alone"
        )
    if reading.skipped:
        print(f"{reading.skipped} skipped, {reading.note}")
    if evicted:
        print(f"{counted(evicted, 'lesson')} evicted, to stay within store.max_lessons")


@commands.command()
def forget(
    context: typer.Context,
    paths: Paths = None,
    ids: Ids = None,
    classifier: ClassifierName = "spam",
    json: Json = False,
) -> None:
    """Take lessons back, excerpt and all."""
    from filterd.cli import inputs
    from filterd.cli.session import where, with_engine
    from filterd.engine.learning import bulk
    from filterd.engine.learning.teaching import EDITS_A_CALL
    from filterd.names import check_id
    from filterd.sequences import batches

    if not paths and not ids:
        raise InvalidInputError("forget takes PATH... or --id ID")

    async def run(engine: "Engine") -> None:
        name = engine.name(classifier)
        from_files = (inputs.lesson(source).id for source in inputs.sources(paths, engine.config.max_message_size))
        await bulk.bring_up_to_date(engine, name)
        outcomes: Counter[str] = Counter(forgotten=0, unknown=0)
        for batch in batches(progress(chain([*map(check_id, ids or ())], from_files), "forgetting"), EDITS_A_CALL):
            outcomes.update(await engine.teacher(name).forget(batch))
        if outcomes["forgotten"] >= bulk.BULK_FROM:  # The field weights were fitted to those lessons too.
            with busy("refitting"):
                await engine.refit(name)
        if json:
            print_json({**outcomes, "classifier": name, "store": engine.store.name})
        else:
            summary = "{forgotten} forgotten, {unknown} had no lesson".format_map(outcomes)
            print(f"{summary}; {where(engine)}")

    with_engine(context, run)


@commands.command()
def refit(context: typer.Context, classifier: ClassifierName = "spam", json: Json = False) -> None:
    """Rebuild the counts and weights from all lessons, now."""
    from filterd.background import give_way_to_mail
    from filterd.cli.session import with_engine

    async def run(engine: "Engine") -> None:
        name = engine.name(classifier)
        give_way_to_mail()
        with busy("refitting"):
            generation = await engine.refit(name)
        if json:
            print_json({"classifier": name, "generation": generation.number, "lessons": generation.lessons})
        else:
            print(
                f"published generation {generation.number} of {name}, from {counted(generation.lessons, 'lesson')},"
                f" in the store ({engine.store.name})"
            )

    with_engine(context, run)


@commands.command()
def gibbs(
    context: typer.Context,
    paths: Paths = None,
    classifier: ClassifierName = "spam",
    seed: Annotated[int, typer.Option(min=0, help="The same seed, lessons and pool give the same model.")] = 0,
    json: Json = False,
) -> None:
    """Add unlabeled mail to the pool, and learn from the pool now."""
    from msgspec.structs import asdict

    from filterd.background import give_way_to_mail
    from filterd.cli import inputs
    from filterd.cli.session import with_engine
    from filterd.config.values import SPAM
    from filterd.engine.learning import bulk
    from filterd.engine.learning.gibbs_pass import gibbs_pass

    async def run(engine: "Engine") -> None:
        name = engine.name(classifier)
        give_way_to_mail()
        messages = map(inputs.lesson, inputs.sources(paths, engine.config.max_message_size))
        added = await engine.pool.add(progress(messages, "pooling")) if paths else 0
        with busy("sampling") as advance:
            await bulk.bring_up_to_date(engine, name)
            await bulk.settle(engine, name)
            report = await gibbs_pass(engine, name, seed, advance)
            await engine.pool.measure_drift()
        assert report
        if json:
            print_json({"classifier": name, "added": added, **asdict(report), "store": engine.store.name})
        else:
            print(f"{counted(added, 'message')} added to the pool, in the store ({engine.store.name})")
            if added and name == SPAM:
                print("nobody could have corrected these files, so only routers and `filterd clusters` use them")
            print(*filter(None, (report.summary(), report.reporting())), sep="\n")

    with_engine(context, run)
