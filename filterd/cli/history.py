"""`filterd history`: searches recent mail by id, queue id or address."""

from typing import Annotated

import typer

from filterd.admin.search import SearchResult, search
from filterd.cli.options import Json
from filterd.cli.output import moment, print_json, print_table
from filterd.cli.runner import with_engine


def history(
    context: typer.Context,
    anything: Annotated[str | None, typer.Argument(metavar="TERM", help="An id, a queue id or an address.")] = None,
    id: Annotated[str | None, typer.Option("--id", metavar="ID")] = None,
    queue_id: Annotated[str | None, typer.Option(metavar="ID")] = None,
    sender: Annotated[str | None, typer.Option(metavar="ADDRESS", help="The envelope's, or that in From.")] = None,
    recipient: Annotated[str | None, typer.Option(metavar="ADDRESS")] = None,
    limit: Annotated[int, typer.Option(min=1, max=1_000_000, help="The most to show, the latest first.")] = 50,
    json: Json = False,
) -> None:
    terms = {"queue_id": queue_id, "sender": sender, "recipient": recipient}
    found = with_engine(context, lambda engine: search(engine, limit, anything, id, **terms))
    if json:
        print_json(found)
    elif found:
        header = ["time", "id", "verdict", "queue id", "sender", "recipients", "subject"]
        print_table(header, [row for each in found for row in _history_rows(each)], "<" * len(header))
    else:
        print("no message in the history matches")


def _history_rows(found: SearchResult) -> list[list[str]]:
    verdicts = " ".join(
        f"{name}={verdict.label}" + (f" (taught {found.lessons[name]})" if name in found.lessons else "")
        for name, verdict in found.verdicts.items()
    )
    first, *others = [[each.queue_id or "-", each.sender or "-", " ".join(each.recipients)] for each in found.arrivals]
    subject = (found.subject or "")[:50]
    return [[moment(found.time), found.id, verdicts, *first, subject], *(["", "", "", *row, ""] for row in others)]
