"""The commands that save what was taught and bring it back: backup and restore."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from filterd.amounts import counted
from filterd.cli.options import Json
from filterd.cli.output import busy, moment, print_json

if TYPE_CHECKING:
    from filterd.admin.backup import Contents
    from filterd.engine.engine import Engine

commands = typer.Typer()

File = Annotated[Path, typer.Argument(metavar="FILE", show_default=False, readable=False)]


@commands.command()
def backup(context: typer.Context, file: File, json: Json = False) -> None:
    """Save the lessons, the model and the named tokens to a file."""
    from filterd.admin.backup import back_up
    from filterd.cli.session import with_engine

    async def run(engine: "Engine") -> None:
        with busy("saving"):
            contents = await back_up(engine, file)
        if json:
            print_json(contents)
        else:
            print(f"saved {_described(contents)} from the store ({engine.store.name}) to {file}")

    with_engine(context, run)


@commands.command()
def restore(
    context: typer.Context,
    file: File,
    force: Annotated[bool, typer.Option("--force", help="Replace the lessons that the store has.")] = False,
    json: Json = False,
) -> None:
    """Bring back what a backup holds."""
    from filterd.admin import backup
    from filterd.cli.session import where, with_engine

    async def run(engine: "Engine") -> None:
        with busy("restoring"):
            contents = await backup.restore(engine, file, force)
        if json:
            print_json(contents)
        else:
            print(f"restored {_described(contents)}, as of {moment(contents.time)}; {where(engine)}")

    with_engine(context, run)


def _described(contents: "Contents") -> str:
    lessons = ", ".join(f"{counted(number, 'lesson')} of {name}" for name, number in contents.lessons.items())
    return f"{lessons} and {counted(len(contents.tokens), 'token')}"
