"""`filterd learn` and `forget`: add and remove lessons. If a file is unreadable, the lessons stored before it stay."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from filterd.amounts import counted
from filterd.cli import inputs
from filterd.cli.options import Author, ClassifierName, DryRun, Ids, Json, Paths, login
from filterd.cli.output import busy_after, print_json, progress
from filterd.cli.runner import with_engine, written_to
from filterd.cli.site import learn_site
from filterd.engine import Engine
from filterd.errors import InvalidInputError
from filterd.importers.index import read_index
from filterd.importers.label_folders import read_label_folders
from filterd.importers.label_names import MAX_LISTED, LabelNames, listed
from filterd.importers.sources import read_path
from filterd.importers.spreadsheet import ColumnOptions, read_tickets
from filterd.mail.message import Message
from filterd.names import check_author, check_id


class Import(NamedTuple):
    """The lessons in the files given to `learn`, read on demand, and how many rows or folders were skipped."""

    lessons: Iterator[tuple[str, Message]]
    skipped: int = 0
    why_skipped: str = ""


def _column(holding: str) -> Any:
    return typer.Option(metavar="COLUMN", help=f"The name or number of the CSV column with {holding}.")


def learn(
    context: typer.Context,
    label: Annotated[str | None, typer.Argument(metavar="LABEL", show_default=False)] = None,
    paths: Paths = None,
    index: Annotated[Path | None, typer.Option(metavar="FILE", help="A file of `label path` lines.")] = None,
    folders: Annotated[Path | None, typer.Option(metavar="DIR", help="Holds a mailbox for each label.")] = None,
    site: Annotated[Path | None, typer.Option(metavar="DIR", help="Holds the Maildirs of all users.")] = None,
    per_user: Annotated[int | None, typer.Option(metavar="N", min=1, help="With --site, the cap for a user.")] = None,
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
    if site:
        if any((label, index, folders, csv, ids, author, renamings, skip_unknown)) or classifier != "spam":
            raise InvalidInputError("--site takes only --per-user, --dry-run and --json")
        return learn_site(context, site, per_user, dry_run, json)
    if per_user:
        raise InvalidInputError("--per-user needs --site")
    paths, ids, columns = paths or [], ids or [], ColumnOptions(text_column or (), label_column, subject_column)
    if sum(map(bool, (label, index, folders, csv))) != 1 or bool(label) != bool(paths or ids):
        raise InvalidInputError("learn takes LABEL PATH..., LABEL --id ID, --index FILE, --folders DIR or --csv FILE")
    if (any(columns) or encoding) and not csv:
        raise InvalidInputError("--text-column, --label-column, --subject-column and --encoding need --csv")
    if (renamings or skip_unknown) and not (csv or folders):
        raise InvalidInputError("--map and --skip-unknown need --folders or --csv")
    by = check_author(login() if author is None else author)

    def read(labels: Sequence[str], max_size: int) -> Import:
        names = LabelNames(labels, renamings or (), skip_unknown=skip_unknown)
        if csv:
            return _read_csv(csv, encoding or "utf-8", columns, names, max_size)
        if folders:
            return _read_folders(folders, names, max_size)
        rows = read_index(index) if index else [(label or "", path) for path in paths]
        return Import(inputs.lessons(rows, labels, max_size))

    async def run(engine: Engine) -> None:
        name = engine.name(classifier)
        imported = read(engine.replicas[name].config.labels, engine.config.max_message_size)
        recalled = [(engine.teacher(name).label(label or ""), await engine.recall(id)) for id in ids]
        # One message taught alone is a ruling, but not when a nightly import happens to find just one.
        may_rule = not (index or folders or csv or any(map(Path.is_dir, paths)))
        with busy_after(chain(recalled, imported.lessons), "counting") as lessons:
            outcomes, evicted = await engine.learn_many(name, lessons, by, may_rule=may_rule, dry_run=dry_run)
        counts = {kind: outcomes[kind] for kind in ("new", "moved", "known", "outranked")}
        if json:
            left_out = {"skipped": imported.skipped, "evicted": evicted}
            print_json({**counts, **left_out, "classifier": name, "dry_run": dry_run, "store": engine.store.name})
            return
        summary = "{new} new, {moved} moved, {known} already known".format_map(counts)
        print(f"{summary}; {written_to(engine, dry_run)}")
        if outranked := counts["outranked"]:
            print(f"{outranked} unchanged, because a report or a ruling disagrees; to overrule one, teach it alone")
        if imported.skipped:
            print(f"{imported.skipped} skipped, {imported.why_skipped}")
        if evicted:
            print(f"{counted(evicted, 'lesson')} evicted, to stay within store.max_lessons")

    with_engine(context, run)


def _read_csv(file: Path, encoding: str, columns: ColumnOptions, names: LabelNames, max_size: int) -> Import:
    tickets, skipped = read_tickets(file, encoding, columns, names, max_size)
    lessons = ((ticket.label, ticket.message()) for ticket in progress(tickets, "reading", len(tickets)))
    numbers = ", ".join(map(str, skipped[:MAX_LISTED])) + (", …" if skipped[MAX_LISTED:] else "")
    return Import(lessons, len(skipped), f"with no text or no label: row {numbers}")


def _read_folders(parent: Path, names: LabelNames, max_size: int) -> Import:
    rows, skipped = read_label_folders(parent, names)
    for _, mailbox in rows:  # Refuse a mailbox that holds no readable mail before anything is taught.
        next(read_path(mailbox, max_size), None)
    lessons = inputs.lessons(rows, names.labels, max_size)
    return Import(lessons, len(skipped), f"as empty or no team's: folder {listed(skipped)}")


def forget(
    context: typer.Context,
    paths: Paths = None,
    ids: Ids = None,
    classifier: ClassifierName = "spam",
    json: Json = False,
) -> None:
    if not paths and not ids:
        raise InvalidInputError("forget takes PATH... or --id ID")

    async def run(engine: Engine) -> None:
        name = engine.name(classifier)
        from_files = (inputs.message(source).id for source in inputs.sources(paths, engine.config.max_message_size))
        given = progress(chain([*map(check_id, ids or ())], from_files), "forgetting")
        with busy_after(given, "refitting") as forgotten:
            done = await engine.forget_many(name, forgotten)
        outcomes = {"forgotten": done["forgotten"], "unknown": done["unknown"]}
        if json:
            print_json({**outcomes, "classifier": name, "store": engine.store.name})
        else:
            summary = "{forgotten} forgotten, {unknown} had no lesson".format_map(outcomes)
            print(f"{summary}; {written_to(engine)}")

    with_engine(context, run)
