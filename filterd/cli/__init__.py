"""The command line. A failure is a non-zero exit and one line that names the cause.

Commands import the engine only when they run, so that `--help` and mistakes are answered at once.
"""

import atexit
import gc
import os
import sys
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

import typer

from filterd.cli import (
    doctor,
    exploring,
    labels,
    measuring,
    operating,
    overseeing,
    safekeeping,
    scoring,
    teaching,
    tokens,
)
from filterd.errors import FilterdError

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for group in (operating, doctor, teaching, scoring, overseeing, tokens, labels, safekeeping, measuring, exploring):
    app.add_typer(group.commands)


@app.callback(invoke_without_command=True)
def _options(
    context: typer.Context,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Else $FILTERD_CONFIG, else /etc/filterd/filterd.toml.")
    ] = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A streaming spam and routing filter for mail servers.

    A PATH is a message, an mbox, a Maildir, a folder of messages, or - for standard input.
    """
    context.obj = config
    if version:
        from importlib import metadata

        print(f"filterd {metadata.version('filterd')}")
        raise typer.Exit
    if not context.invoked_subcommand:
        print(context.get_help())


def main() -> None:
    # The arrays are small, so BLAS threads would only cost start-up time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")  # Looking for them reads every installed package's metadata.
    # Imports make many objects and no garbage, so collecting it, then or at the exit, is a fifth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = app(_config_first(sys.argv[1:]), prog_name="filterd", standalone_mode=False)
    except FilterdError as error:
        sys.exit(f"filterd: {error}")
    except OSError as error:
        sys.exit(f"filterd: {error.filename or 'input or output'}: {error.strerror}")
    except (typer.Abort, KeyboardInterrupt):
        sys.exit(130)
    except typer.TyperException as error:
        cause = error.format_message() if hasattr(error, "format_message") else str(error)
        print("filterd:", *cause.split(), file=sys.stderr)
        sys.exit(2)
    sys.exit(status)


def _config_first(words: list[str]) -> list[str]:
    """
    >>> _config_first(["serve", "--config", "site.toml"])
    ['--config', 'site.toml', 'serve']
    """
    for at, word in enumerate(words):
        if word.partition("=")[0] == "--config":
            end = at + (1 if "=" in word else 2)
            return words[at:end] + words[:at] + words[end:] if end <= len(words) else [word]
    return words
