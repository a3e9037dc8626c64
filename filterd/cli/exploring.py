"""The commands that show what mail holds: inspect for lessons, and clusters for mail that has no label."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from filterd.amounts import counted
from filterd.cli.labelled import INDEX, AnyClassifier, Preset, Seed, read_indexes
from filterd.cli.options import ClassifierName, Json, Paths
from filterd.cli.output import busy, print_json, print_table, printable, progress
from filterd.errors import InvalidInputError, NotFoundError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from filterd.config.schema import ClassifierConfig
    from filterd.engine.engine import Engine
    from filterd.toolbox.clustering import Cluster
    from filterd.toolbox.inspection import Inspection
    from filterd.toolbox.lessons import Lessons

commands = typer.Typer()


@commands.command()
def inspect(
    context: typer.Context,
    index: Annotated[Path | None, INDEX] = None,
    classifier: AnyClassifier = None,
    preset: Preset = None,
    top: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="How many words.")] = 20,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Show which words and fields tell the labels apart, in the stored lessons or an index."""
    from filterd.cli.session import with_engine
    from filterd.config.loading import load_config
    from filterd.toolbox import inspection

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


@commands.command()
def clusters(
    context: typer.Context,
    paths: Paths = None,
    k: Annotated[int, typer.Option("-k", "--k", min=1, max=200, metavar="N", help="How many clusters.")] = 20,
    teach: Annotated[
        tuple[str, str] | None, typer.Option(metavar="CLUSTER LABEL", help="Label a cluster that was listed.")
    ] = None,
    classifier: ClassifierName = "spam",
    author: Annotated[str | None, typer.Option(metavar="NAME", help="Who teaches; by default, your login.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what --teach would change.")] = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Group the pool's unlabeled mail, or files, and label a whole group."""
    from msgspec.structs import asdict

    from filterd.cli import inputs
    from filterd.cli.session import with_engine
    from filterd.config.loading import load_config
    from filterd.names import check_author
    from filterd.toolbox.clustering import cluster
    from filterd.toolbox.labelling import cluster_pool, label_cluster, label_shown_cluster

    config = load_config(context.obj)
    files = list(progress(map(inputs.lesson, inputs.sources(paths, config.max_message_size)), "reading"))

    async def label(engine: "Engine", name: str, label: str) -> None:
        by = check_author(getpass.getuser() if author is None else author)
        with busy("teaching"):
            if paths:
                ids = _ids_of(name, cluster(files, k, seed))
                outcome = await label_cluster(engine, engine.name(classifier), label, ids, files, by, dry_run)
            else:
                outcome = await label_shown_cluster(engine, engine.name(classifier), label, name, by, dry_run)
        if json:
            print_json({**asdict(outcome), "dry_run": dry_run, "store": engine.store.name})
        else:
            summary = f"{outcome.new} new, {outcome.kept} keep the lesson that they had, {outcome.gone} left the pool"
            print(f"{summary}; {'nothing was written to' if dry_run else 'written to'} the store ({engine.store.name})")

    if teach:
        with_engine(context, lambda engine: label(engine, teach[0].strip().lower(), teach[1]))
        return
    with busy("clustering"):
        if paths:
            found, messages = cluster(files, k, seed), len({message.id for message in files})
        else:
            found, messages = with_engine(
                context, lambda engine: cluster_pool(engine, engine.name(classifier), k, seed)
            )
    _report_clusters(found, messages, json)


async def _stored_lessons(engine: "Engine", classifier: str) -> tuple["ClassifierConfig", "Lessons"]:
    from filterd.mail.message import Message
    from filterd.store.packing import unpack_excerpt

    name = engine.name(classifier)
    config = engine.replicas[name].config
    stored = await engine.teacher(name).ledger.taught_excerpts(config.labels)
    if not stored:
        raise InvalidInputError(f"{name} has no lessons in the store ({engine.store.name}): teach it, or give an INDEX")
    return config, [(lesson.label, Message(id, unpack_excerpt(packed))) for id, (lesson, packed) in stored.items()]


def _ids_of(name: str, clusters: "Sequence[Cluster]") -> "Sequence[str]":
    for cluster in clusters:
        if cluster.name == name:
            return cluster.ids
    raise NotFoundError(f"these files have no cluster {name[:80]!r}: give the PATHs, -k and --seed that listed it")


def _print_inspection(found: "Inspection") -> None:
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


def _report_clusters(clusters: "Sequence[Cluster]", messages: int, json: bool) -> None:
    from msgspec.structs import asdict

    left_out = messages - sum(len(cluster.ids) for cluster in clusters)
    if json:
        listed = [{**asdict(cluster), "size": len(cluster.ids)} for cluster in clusters]
        print_json({"messages": messages, "unclustered": left_out, "clusters": listed})
        return
    for cluster in clusters:
        words = printable(" ".join(word[:30] for word in cluster.words))
        print(f"{cluster.name}  {counted(len(cluster.ids), 'message')}: {words}")
        for sample in cluster.samples:
            print(f"    {printable(sample)}")
    print(f"\nmessages: {messages}, of which {left_out} share no word with another and are in no cluster")
    if clusters:
        print("To label a cluster, repeat the command with --teach CLUSTER LABEL.")
