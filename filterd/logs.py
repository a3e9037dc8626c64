"""The daemon's log: lines on standard error, each with its time and level. A line that cannot be written is lost."""

import logging
import os
from contextlib import suppress


class _StderrHandler(logging.Handler):
    """Each record is one unbuffered write, so that the lines of several processes do not mingle."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            os.write(2, f"{self.format(record)}\n".encode(errors="backslashreplace"))


_HANDLER = _StderrHandler()
_HANDLER.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))


def start_logging() -> None:
    """filterd logs from INFO up, and libraries from WARNING up."""
    logging.basicConfig(handlers=[_HANDLER])
    logging.getLogger("filterd").setLevel(logging.INFO)


def write_line(level: str, text: str) -> None:
    _HANDLER.handle(logging.makeLogRecord({"levelname": level, "msg": text}))
