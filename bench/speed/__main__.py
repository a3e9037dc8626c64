"""Runs the parts of the speed benchmark. If one fails the others still run, and the exit status says so."""

import argparse
import compileall
import shutil
import sys
import traceback
from pathlib import Path

import filterd
from bench import speed
from bench.harness.corpora import Corpora
from bench.speed import commands, doors, latency, relay
from bench.speed.inputs import USUAL, Inputs

PARTS = {
    "doors": (doors.report, ["rspamd", "spamd", "sa-learn"]),
    "relay": (relay.report, []),
    "growth": (commands.report_growth, ["time"]),
    "files": (commands.report_files, ["time", "rspamd", "rspamc", "bogofilter"]),
    "bulk": (commands.report_bulk, ["time", "rspamd", "rspamc", "bogofilter"]),
    "start": (commands.report_start, ["time"]),
    "latency": (latency.report, []),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.speed", description=speed.__doc__)
    parser.add_argument("corpora", type=Path, help="the folder of unpacked corpora")
    parser.add_argument("--tables", nargs="+", choices=PARTS, default=PARTS, help="print these alone")
    parser.add_argument("--usual", type=int, default=USUAL, metavar="N", help="lessons, and the most messages a round")
    given = parser.parse_args()
    for part in given.tables:
        if missing := [program for program in PARTS[part][1] if not shutil.which(program)]:
            parser.error(f"{part} needs {', '.join(missing)} on PATH: install that, or pass --tables")
    compileall.compile_dir(filterd.__path__[0], quiet=1)  # As an install does: a checkout may have no bytecode.
    inputs, failed = Inputs(Corpora(given.corpora), given.usual), []
    for part in given.tables:
        print(f"### {part}\n", flush=True)
        try:
            PARTS[part][0](inputs)
        except Exception:
            traceback.print_exc()
            failed.append(part)
    if failed:
        sys.exit(f"these parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
