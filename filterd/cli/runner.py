"""Runs a command's work with an engine on the configured store, whether or not the daemon is running."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar

import typer

from filterd.config.loading import load_config
from filterd.engine.engine import Engine
from filterd.store.location import Location, locate_store

T = TypeVar("T")


def with_engine(context: typer.Context, work: Callable[[Engine], Awaitable[T]]) -> T:
    config = load_config(context.obj)

    async def run(location: Location) -> T:
        engine = Engine(config, location.connect())
        try:
            return await work(engine)
        finally:
            await engine.store.close()

    # asyncio's own handler only cancels the task, which a long loop over files would not notice.
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    with locate_store(config) as location:
        return asyncio.run(run(location))


def written_to(engine: Engine, dry_run: bool = False) -> str:
    return f"{'nothing was written' if dry_run else 'written'} to the store ({engine.store.name})"


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt
