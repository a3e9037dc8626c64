"""`filterd token add`, `list` and `revoke`: manage the named tokens of the HTTP API."""

import sys
import time
from typing import Annotated

import typer

from filterd.auth.tokens import TokenRegistry
from filterd.cli.options import Json
from filterd.cli.output import moment, print_json, print_table
from filterd.cli.runner import with_engine

# Seconds to wait for the workers, which read the store several times a second, to see a new or revoked token.
SYNC_WAIT = 0.5


token = typer.Typer(rich_markup_mode=None)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The author of its lessons.", show_default=False)]


@token.command()
def add(
    context: typer.Context,
    name: Name,
    role: Annotated[str, typer.Option("--role", metavar="ROLE", help="report, read or admin.")] = "report",
    json: Json = False,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    caller, secret = with_engine(context, lambda engine: TokenRegistry(engine.store).add(name, role))
    time.sleep(SYNC_WAIT)
    if json:
        print_json({"name": caller.name, "role": caller.role, "token": secret})
    else:
        print(f"The token of {caller.name}, with the role {caller.role}. It cannot be shown again.", file=sys.stderr)
        print(secret)


@token.command("list")
def list_tokens(context: typer.Context, json: Json = False) -> None:
    """List the named tokens. The admin token of the configuration is not among them."""
    tokens = with_engine(context, lambda engine: TokenRegistry(engine.store).stored.all()).items()
    if json:
        print_json([{"name": name, "role": each.role, "created": each.created} for name, each in tokens])
    else:
        print_table(
            ["name", "role", "created"], [(name, each.role, moment(each.created)) for name, each in tokens], "<<<"
        )


@token.command()
def revoke(context: typer.Context, name: Name) -> None:
    """Stop a token from working. Its lessons stay, until `rollback --author`."""
    revoked = with_engine(context, lambda engine: TokenRegistry(engine.store).revoke(name))
    time.sleep(SYNC_WAIT)
    print(f"revoked the token of {revoked}; its lessons stay")
