"""The daemon's log: lines on standard error, each with its time and level. A line that cannot be written is lost."""

import logging
import os
from contextlib import suppress


class _StderrHandler(logging.Handler):
    """Each record is one unbuffered write, so that the lines of several processes do not mingle."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            os.write(2, f"{self.format(record)}\n".encode(errors="backslashreplace"))


def start_logging() -> None:
    """filterd logs from INFO up, and libraries from WARNING up."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[_StderrHandler()])
    logging.getLogger("filterd").setLevel(logging.INFO)
