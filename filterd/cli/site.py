"""`filterd learn --site`: teach from the Maildirs of all users."""

from pathlib import Path

import typer


def learn_site(context: typer.Context, root: Path, per_user: int | None, dry_run: bool, json: bool) -> None:
    raise NotImplementedError
