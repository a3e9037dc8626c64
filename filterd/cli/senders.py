"""`filterd senders list`, `allow`, `block` and `remove`: manage the senders in one person's own filter."""

from typing import Annotated

import typer

from filterd.admin.senders import add_sender, list_senders, remove_sender
from filterd.amounts import counted
from filterd.cli.options import Author, Json, login
from filterd.cli.output import moment, print_json, print_table, printable
from filterd.cli.runner import with_engine
from filterd.names import check_author

senders = typer.Typer(rich_markup_mode=None)
Person = Annotated[str, typer.Argument(metavar="PERSON", help="Their address or login.", show_default=False)]
Sender = Annotated[str, typer.Argument(metavar="SENDER", help="An address or a domain.", show_default=False)]


@senders.command("list")
def list_them(context: typer.Context, person: Person, json: Json = False) -> None:
    """List the senders that their moves, or an admin, have allowed or blocked."""
    found = with_engine(context, lambda engine: list_senders(engine, person))
    if json:
        print_json(found)
        return
    rows = [
        (each.sender, each.state + " unless proven" * each.spares_proven, each.source, each.author, moment(each.time))
        for each in found.senders
    ]
    if rows:
        print_table(["sender", "state", "source", "author", "time"], rows, "<" * 5)
    print(f"{found.person}: {counted(len(rows), 'sender')}, and {counted(found.correspondents, 'correspondent')}")


@senders.command()
def allow(context: typer.Context, person: Person, sender: Sender, author: Author = None) -> None:
    """Keep a sender's mail out of their Junk, if it passes DMARC or DKIM."""
    by = check_author(author or login())
    print(with_engine(context, lambda engine: add_sender(engine, person, sender, False, by)), "is allowed, with proof")


@senders.command()
def block(context: typer.Context, person: Person, sender: Sender, author: Author = None) -> None:
    """File a sender's mail in their Junk."""
    by = check_author(author or login())
    print(with_engine(context, lambda engine: add_sender(engine, person, sender, True, by)), "is blocked")


@senders.command()
def remove(context: typer.Context, person: Person, sender: Sender) -> None:
    """Leave a sender, a mailing list or a correspondent to the site's verdict again."""
    print(printable(with_engine(context, lambda engine: remove_sender(engine, person, sender))), "is removed")
