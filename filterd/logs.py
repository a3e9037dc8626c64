"""The daemon's log: lines on standard error, each with its time and level. A line that cannot be written is lost."""

import logging
import os
import time
import traceback
from contextlib import suppress
from functools import lru_cache

_STANDARD_ERROR = 2


def write_line(level: str, text: str) -> None:
    """A line is one write, so it needs no lock, and those of several processes do not mingle."""
    seconds, milliseconds = divmod(time.time_ns() // 1_000_000, 1000)
    line = f"{_clock(seconds)},{milliseconds:03} {level} {text}\n"
    with suppress(OSError):
        os.write(_STANDARD_ERROR, line.encode(errors="backslashreplace"))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        cause = traceback.format_exception(record.exc_info[1]) if record.exc_info else []
        write_line(record.levelname, "".join([record.getMessage(), "\n", *cause]).removesuffix("\n"))


def start_logging() -> None:
    """Libraries tell only of trouble."""
    logging.basicConfig(handlers=[_Handler()])
    logging.getLogger("filterd").setLevel(logging.INFO)


@lru_cache(maxsize=1)
def _clock(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
