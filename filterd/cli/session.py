"""Runs a command against the configured store, with or without a daemon."""

import asyncio
import signal
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import typer

from filterd.config.loading import load_config
from filterd.store.location import Location, locate_store

if TYPE_CHECKING:
    from filterd.engine.engine import Engine

T = TypeVar("T")


def with_engine(context: typer.Context, work: Callable[["Engine"], Awaitable[T]]) -> T:
    config = load_config(context.obj)

    async def run(location: Location) -> T:
        engine = _engine_class()(config, location.connect())
        try:
            return await work(engine)
        finally:
            await engine.store.close()

    # asyncio's own handler only cancels the task, which a long loop over files would not notice.
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    with locate_store(config, meanwhile=_engine_class) as location:
        return asyncio.run(run(location))


def where(engine: "Engine", dry_run: bool = False) -> str:
    return f"{'nothing was written' if dry_run else 'written'} to the store ({engine.store.name})"


def _engine_class() -> type["Engine"]:
    """Importing it takes about as long as the embedded Redis takes to load, so the two overlap."""
    from filterd.engine.engine import Engine

    return Engine


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt
