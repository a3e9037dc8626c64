"""The commands that show who taught what and take it back: lessons, rollback, history, freeze and erase."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from filterd.amounts import counted
from filterd.cli.options import Author, DryRun, Json, login
from filterd.cli.output import busy, moment, print_json, print_table

if TYPE_CHECKING:
    from filterd.admin.lessons import LessonFilter
    from filterd.admin.search import Found
    from filterd.engine.engine import Engine

commands = typer.Typer()

AnyClassifier = Annotated[str | None, typer.Option("--classifier", metavar="NAME", help="By default, all of them.")]
ByAuthor = Annotated[str | None, typer.Option("--author", metavar="NAME", help="Lessons that this author gave.")]
Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="From a time: 2027-01-31T09:00, or 2h for 2 hours ago.")
]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Before a time.")]
Limit = Annotated[int, typer.Option(min=1, max=1_000_000, help="The most to show, the latest first.")]


@commands.command()
def lessons(
    context: typer.Context,
    author: ByAuthor = None,
    label: Annotated[str | None, typer.Option("--label", metavar="LABEL", help="Lessons of this label.")] = None,
    since: Since = None,
    until: Until = None,
    classifier: AnyClassifier = None,
    limit: Annotated[int | None, typer.Option(min=1, help="The most to show, the latest first.")] = None,
    json: Json = False,
) -> None:
    """List the lessons that stand, and who gave them."""
    from filterd.admin.lessons import list_lessons
    from filterd.cli.session import with_engine

    wanted = _lesson_filter(author, label, since, until)
    found = with_engine(context, lambda engine: list_lessons(engine, classifier, wanted, limit))
    if json:
        print_json(found)
    elif found:
        rows = [(moment(f.time), f.id, f.classifier, f.label, f.author, f.rank, f.subject[:50]) for f in found]
        print_table(["time", "id", "classifier", "label", "author", "rank", "subject"], rows, "<" * 7)
    else:
        print("no lesson matches")


@commands.command()
def rollback(
    context: typer.Context,
    author: ByAuthor = None,
    since: Since = None,
    until: Until = None,
    classifier: AnyClassifier = None,
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Undo lessons by author or time, and bring back those that they replaced."""
    from msgspec.structs import asdict

    from filterd.admin.lessons import roll_back
    from filterd.cli.session import where, with_engine

    taken = _lesson_filter(author, None, since, until)

    async def run(engine: "Engine") -> None:
        with busy("rolling back"):
            done = await roll_back(engine, classifier, taken, dry_run)
        if json:
            print_json({**asdict(done), "dry_run": dry_run, "store": engine.store.name})
        else:
            print(
                f"{done.forgotten} forgotten, {done.restored} back at an earlier label,"
                f" {done.unchanged} keep a label that others gave too; {where(engine, dry_run)}"
            )

    with_engine(context, run)


def _lesson_filter(author: str | None, label: str | None, since: str | None, until: str | None) -> "LessonFilter":
    from filterd.admin.lessons import LessonFilter

    return LessonFilter.typed(author=author, label=label, since=since, until=until)


@commands.command()
def history(
    context: typer.Context,
    anything: Annotated[str | None, typer.Argument(metavar="TERM", help="An id, a queue id or an address.")] = None,
    id: Annotated[str | None, typer.Option("--id", metavar="ID")] = None,
    queue_id: Annotated[str | None, typer.Option(metavar="ID")] = None,
    sender: Annotated[str | None, typer.Option(metavar="ADDRESS", help="The envelope's, or that in From.")] = None,
    recipient: Annotated[str | None, typer.Option(metavar="ADDRESS")] = None,
    limit: Limit = 50,
    json: Json = False,
) -> None:
    """Find mail that passed, and show the verdict that it got then."""
    from filterd.admin.search import search
    from filterd.cli.session import with_engine

    terms = {"queue_id": queue_id, "sender": sender, "recipient": recipient}
    found = with_engine(context, lambda engine: search(engine, limit, anything, id, **terms))
    if json:
        print_json(found)
    elif found:
        header = ["time", "id", "verdict", "queue id", "sender", "recipients", "subject"]
        print_table(header, [row for each in found for row in _history_rows(each)], "<" * len(header))
    else:
        print("no message in the history matches")


def _history_rows(found: "Found") -> list[list[str]]:
    verdicts = " ".join(
        f"{name}={verdict.label}" + (f" (taught {found.lessons[name]})" if name in found.lessons else "")
        for name, verdict in found.verdicts.items()
    )
    first, *others = [[each.queue_id or "-", each.sender or "-", " ".join(each.recipients)] for each in found.arrivals]
    subject = (found.subject or "")[:50]
    return [[moment(found.time), found.id, verdicts, *first, subject], *(["", "", "", *row, ""] for row in others)]


@commands.command()
def freeze(context: typer.Context, author: Author = None) -> None:
    """Stop all learning. Mail is still scored; forget, rollback and erase still work."""
    from filterd.cli.session import with_engine
    from filterd.store.freeze import Freeze, write_freeze

    with_engine(context, lambda engine: write_freeze(engine.store, Freeze(author or login(), time.time())))
    print("learning is frozen, until `filterd unfreeze`")


@commands.command()
def unfreeze(context: typer.Context) -> None:
    """Let learning go on."""
    from filterd.cli.session import with_engine
    from filterd.store.freeze import write_freeze

    with_engine(context, lambda engine: write_freeze(engine.store, None))
    print("learning is on")


@commands.command()
def erase(
    context: typer.Context,
    address: Annotated[str, typer.Argument(metavar="ADDRESS", show_default=False)],
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    """Erase all that is stored about an address: mail from it, to it or naming it, and what it taught."""
    from msgspec.structs import asdict

    from filterd.admin import erasure
    from filterd.cli.session import where, with_engine

    async def run(engine: "Engine") -> None:
        with busy("erasing"):
            erased = await erasure.erase(engine, address, dry_run)
        if json:
            print_json({**asdict(erased), "dry_run": dry_run, "store": engine.store.name})
            return
        print(
            f"{counted(erased.messages, 'recent message')}, {counted(erased.lessons, 'lesson')} on its mail,"
            f" {counted(erased.authored, 'lesson')} that it gave; {where(engine, dry_run)}"
        )
        if not dry_run and not erased.compacted:
            print("Redis would not rewrite its files, so the data stays on its disk until it does")

    with_engine(context, run)
