"""`filterd serve`: runs the daemon in the foreground."""

import typer

from filterd.config.loading import load_config
from filterd.daemon import supervisor
from filterd.logs import start_logging


def serve(context: typer.Context) -> None:
    start_logging()
    supervisor.serve(lambda: load_config(context.obj))
