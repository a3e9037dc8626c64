"""Runs long work off the event loop and at low priority, and frees its memory afterwards."""

import asyncio
import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

LARGE = 256 << 10

P = ParamSpec("P")
T = TypeVar("T")


async def run_abandonable(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Unlike asyncio.to_thread, work that was given up on neither fills a pool nor keeps the process from ending."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work(*args, **kwargs))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


async def work_on(raw: bytes, work: Callable[[bytes], T], timeout: float | None = None) -> T:
    """Calls `work` on a message. A large one goes to a thread, so that it holds up no other."""
    return work(raw) if len(raw) <= LARGE else await asyncio.wait_for(run_abandonable(work, raw), timeout)


def give_way_to_mail() -> None:
    """Lowers this process's priority for good. Call it once the embedded Redis runs, which would inherit it."""
    os.nice(10)


def give_memory_back() -> None:
    """glibc keeps large blocks that were freed, so a process would stay at the size of its biggest job."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
