"""`filterd erase`: deletes all that is stored about an address."""

from typing import Annotated

import typer
from msgspec.structs import asdict

from filterd.admin import erasure
from filterd.amounts import counted
from filterd.cli.options import DryRun, Json
from filterd.cli.output import busy, print_json
from filterd.cli.runner import with_engine, written_to
from filterd.engine import Engine


def erase(
    context: typer.Context,
    address: Annotated[str, typer.Argument(metavar="ADDRESS", show_default=False)],
    dry_run: DryRun = False,
    json: Json = False,
) -> None:
    async def run(engine: Engine) -> None:
        with busy("erasing"):
            erased = await erasure.erase(engine, address, dry_run)
        if json:
            print_json({**asdict(erased), "dry_run": dry_run, "store": engine.store.name})
            return
        print(
            f"{counted(erased.messages, 'recent message')}, {counted(erased.lessons, 'lesson')} on its mail,"
            f" {counted(erased.authored, 'lesson')} that it gave; {written_to(engine, dry_run)}"
        )
        if erased.personal:
            print(f"entries taken out of people's own filters: {erased.personal:,}")
        if not dry_run and not erased.compacted:
            print("Redis would not rewrite its files, so the data stays on its disk until it does")

    with_engine(context, run)
