"""Runs a command's work with an engine on the configured store, whether or not the daemon is running."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import typer

from filterd.config.loading import load_config
from filterd.engine import Engine, open_engine

T = TypeVar("T")


def with_engine(context: typer.Context, work: Callable[[Engine], Awaitable[T]]) -> T:
    config = load_config(context.obj)

    async def run() -> T:
        async with open_engine(config) as engine:
            return await work(engine)

    # asyncio's own handler only cancels the task, which a long loop over files would not notice.
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    return asyncio.run(run())


def written_to(engine: Engine, dry_run: bool = False) -> str:
    return f"{'nothing was written' if dry_run else 'written'} to the store ({engine.store.name})"


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt
