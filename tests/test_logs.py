import re
import subprocess
import sys

PROGRAM = """
import logging
from filterd.logs import start_logging

start_logging()
logging.getLogger("filterd").info("id=%s", "abc")
logging.getLogger("asyncio").info("chatter")
logging.getLogger("asyncio").error("a task failed", exc_info=KeyError("cause"))
"""


def test_a_line_has_its_time_and_level_and_libraries_tell_only_of_trouble():
    log = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=True).stderr
    lines = re.sub(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}", "TIME", log).splitlines()
    assert lines == ["TIME INFO id=abc", "TIME ERROR a task failed", "KeyError: 'cause'"]
