"""What the supervisor's children do. Each runs until it is told to stop, or finds the supervisor gone."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import uvloop

from filterd.addresses import Address
from filterd.background import give_way_to_mail
from filterd.config.schema import Config
from filterd.daemon.doors import make_door
from filterd.engine.counters import TRAINER_ROW, Counters
from filterd.engine.engine import Engine
from filterd.engine.quality.overview import publish_overview_forever
from filterd.errors import StoreError, describe
from filterd.store.location import Location

DRAIN_TIMEOUT = 30
# After each system call the loop waits this long for a thread that reads a large message. The default is 5 ms.
THREAD_TURN = 0.0001

log = logging.getLogger("filterd")


Lifeline = tuple[int, int]
"""A pipe whose writing end only the supervisor keeps open. Children stop when it closes, also if it is killed."""


class Inheritance(NamedTuple):
    config: Config
    store: Location
    listeners: dict[Address, socket.socket]
    counters: Counters
    admin_token: str


def run_worker(inherited: Inheritance, lifeline: Lifeline, number: int) -> None:
    inherited.counters.use_row(number)
    _run(lifeline, partial(_work, inherited))


def run_trainer(inherited: Inheritance, lifeline: Lifeline) -> None:
    for listener in inherited.listeners.values():
        listener.close()
    inherited.counters.use_row(TRAINER_ROW)
    give_way_to_mail()
    _run(lifeline, partial(_train, inherited))


def _run(lifeline: Lifeline, job: Callable[[asyncio.Event], Coroutine[Any, Any, None]]) -> None:
    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()

        def orphaned() -> None:
            loop.remove_reader(reading_end)
            stop.set()

        loop.set_exception_handler(_log_stray_fault)
        loop.add_signal_handler(signal.SIGTERM, stop.set)
        loop.add_reader(reading_end, orphaned)
        await job(stop)

    reading_end, writing_end = lifeline
    os.close(writing_end)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the supervisor too, which stops us in order.
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    gc.freeze()
    gc.set_threshold(5000)  # Lower than a command's, so that no collection holds up mail for long.
    sys.setswitchinterval(THREAD_TURN)
    uvloop.run(main())


def _log_stray_fault(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """One line, for such as a TLS handshake that timed out. The default is a traceback, which could quote mail."""
    fault = context.get("exception")
    log.warning("%s%s", context["message"].partition("(")[0], f": {describe(fault)}" if fault else "")


async def _work(inherited: Inheritance, stop: asyncio.Event) -> None:
    engine = Engine(inherited.config, inherited.store.connect(), inherited.counters, inherited.admin_token)
    await engine.try_sync()
    doors = {door.listen: make_door(name, engine) for name, door in engine.config.open_doors().items() if door.listen}
    async with asyncio.TaskGroup() as group:
        chores = [group.create_task(engine.sync_forever()), group.create_task(engine.recorder.flush_forever())]
        for address, door in doors.items():
            await door.start(inherited.listeners[address])
        engine.counters.set("serving", 1)
        await stop.wait()
        await asyncio.gather(*(door.drain(DRAIN_TIMEOUT) for door in doors.values()))
        for chore in chores:
            chore.cancel()
    with suppress(StoreError):
        await engine.recorder.flush()
    await engine.store.close()


async def _train(inherited: Inheritance, stop: asyncio.Event) -> None:
    from filterd.trainer.jobs import run_jobs_forever
    from filterd.trainer.loop import train_forever  # After the fork, so that workers do not carry SciPy.

    engine = Engine(inherited.config, inherited.store.connect(), inherited.counters)
    async with asyncio.TaskGroup() as group:
        chores = [
            group.create_task(chore(engine)) for chore in (train_forever, run_jobs_forever, publish_overview_forever)
        ]
        if engine.config.spool.path:
            from filterd.feedback.spool import learn_from_spool_forever

            chores.append(group.create_task(learn_from_spool_forever(engine)))
        await stop.wait()
        for chore in chores:
            chore.cancel()
    await engine.store.close()
