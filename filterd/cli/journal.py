"""The daemon's log: lines on standard error, each with its time and level. A line that cannot be written is lost."""

import logging
import os
import time
import traceback
from functools import lru_cache

_STANDARD_ERROR = 2


class _Journal(logging.Handler):
    def handle(self, record: logging.LogRecord) -> bool:
        """A line is one write, so it needs no lock, and those of several processes do not mingle."""
        line = f"{_second(int(record.created))},{int(record.msecs):03} {record.levelname} {record.getMessage()}\n"
        if record.exc_info:
            line += "".join(traceback.format_exception(record.exc_info[1]))
        try:
            os.write(_STANDARD_ERROR, line.encode(errors="backslashreplace"))
        except OSError:
            return False
        return True


def start_logging() -> None:
    # Each message has a line, so nothing is gathered that no line shows (the logging HOWTO, "Optimization").
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None
    logging.basicConfig(handlers=[_Journal()])
    logging.getLogger("filterd").setLevel(logging.INFO)


@lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
