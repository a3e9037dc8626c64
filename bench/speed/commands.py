"""What the commands cost: as the input grows, on each kind of mail, beside the peers, and to start."""

import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile, TemporaryDirectory
from typing import NamedTuple

from bench.harness import usage
from bench.harness.bogofilter import REGISTER
from bench.harness.corpora import HAM, SPAM, Mail
from bench.harness.daemon import Filterd, run_filterd
from bench.harness.rspamd import Rspamd, run_rspamd
from bench.harness.tables import Row, print_table, target
from bench.speed.inputs import Inputs, repeated, save
from tests.support.site import Site

GROWTH = 10
MIN_BULK_RATIO = 2
STARTS = 21
MAX_HELP_SECONDS, MAX_CLASSIFY_SECONDS = 0.2, 0.6


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(commands: Sequence[Sequence[object]], server: Filterd | Rspamd | None = None) -> Cost:
    """Runs them in turn. CPU time includes the server's, and memory is the peak of the largest command."""
    server_cpu = usage.cpu_seconds(server.processes()) if server else 0
    # GNU time, since the peak that Linux gives for a child of ours would start at our own size.
    with NamedTemporaryFile("r") as figures:
        started = time.perf_counter()
        for command in commands:
            timed = ["time", "--format=%U %S %M", "--append", f"--output={figures.name}", *map(str, command)]
            done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
            if done.returncode:
                raise RuntimeError(f"{' '.join(timed)} failed: {done.stderr}")
        seconds = time.perf_counter() - started
        user, system, kibibytes = zip(*(map(float, line.split()) for line in figures), strict=True)
    if server:
        server.settle()
        server_cpu = usage.cpu_seconds(server.processes()) - server_cpu
    return Cost(seconds, sum(user + system) + server_cpu, max(kibibytes) * 1024 / 1e6)


def costs_at(inputs: Inputs, size: int) -> dict[str, Cost]:
    with run_filterd() as filterd:
        folder = filterd.site.folder
        index = save(repeated(inputs.lessons, size), folder / "lessons")
        save(repeated(inputs.untaught, size), folder / "untaught")
        untaught = [folder / "untaught" / label for label in (HAM, SPAM)]
        arguments = {
            "learn": ["--index", index],
            "refit": [],
            "classify": untaught,
            "evaluate": [index],
            "backup": [folder / "backup"],
        }
        filterd.settle()
        return {name: measure([filterd.site.command(name, *words)], filterd) for name, words in arguments.items()}


def growth_row(name: str, costs: dict[int, Cost]) -> Row:
    *_, usual, largest = costs.values()
    cpu, memory = largest.cpu_seconds / usual.cpu_seconds, largest.megabytes / usual.megabytes
    return {
        "Command": f"`{name}`",
        **{f"{size:,} messages": f"{cost.cpu_seconds:.1f} s, {cost.megabytes:.0f} MB" for size, cost in costs.items()},
        "CPU grew": f"{cpu:.1f} times",
        "Memory grew": f"{memory:.1f} times",
        **target(f"≤ {GROWTH}", max(cpu, memory) <= GROWTH),
    }


def report_growth(inputs: Inputs) -> None:
    costs = {size: costs_at(inputs, size) for size in (inputs.usual // GROWTH, inputs.usual, inputs.usual * GROWTH)}
    print_table([growth_row(name, {size: costs[size][name] for size in costs}) for name in costs[inputs.usual]])


class SideBySide:
    """The three filters' commands on one folder from `save`. Each gives filterd's cost, rspamd's and bogofilter's."""

    def __init__(self, filterd: Filterd, rspamd: Rspamd) -> None:
        self._filterd, self._rspamd = filterd, rspamd
        self._bogofilter = ["bogofilter", "--no-config-file", f"--bogofilter-dir={filterd.site.folder / 'bogofilter'}"]
        rspamd.settle()
        filterd.settle()

    def learn(self, index: Path) -> list[Cost]:
        rspamc = ["rspamc", "--connect", f"127.0.0.1:{self._rspamd.learn_port}"]
        folders = [index.parent / label for label in (HAM, SPAM) if (index.parent / label).exists()]
        return [
            measure([self._filterd.site.command("learn", "--index", index)], self._filterd),
            measure([[*rspamc, f"learn_{folder.name}", folder] for folder in folders], self._rspamd),
            measure([[*self._bogofilter, REGISTER[folder.name], "-B", *folder.iterdir()] for folder in folders]),
        ]

    def classify(self, folder: Path) -> list[Cost]:
        return [
            measure([self._filterd.site.command("classify", folder)], self._filterd),
            measure([["rspamc", "--connect", f"127.0.0.1:{self._rspamd.scan_port}", "symbols", folder]], self._rspamd),
            measure([[*self._bogofilter, "-e", "-T", "-B", *folder.iterdir()]]),  # -e: ham is no failure.
        ]


def costs_on(inputs: Inputs, ham: Sequence[Mail]) -> Iterator[tuple[str, list[Cost]]]:
    with run_rspamd() as rspamd, run_filterd() as filterd:
        filters, folder = SideBySide(filterd, rspamd), filterd.site.folder
        filters.learn(save(inputs.lessons, folder / "lessons"))
        index = save(ham, folder)

        def alone(*words: object) -> list[Cost]:
            return [measure([filterd.site.command(*words)], filterd)]

        yield "classify", filters.classify(folder / HAM)
        yield "evaluate", alone("evaluate", index)
        yield "learn", filters.learn(index)
        yield "refit", alone("refit")
        yield "backup", alone("backup", folder / "backup")


def report_files(inputs: Inputs) -> None:
    rows = []
    for name, ham in inputs.by_size().items():
        for command, costs in costs_on(inputs, ham):
            programs = zip(("filterd", "rspamc", "bogofilter"), costs, strict=False)
            row = {"Input": name, "Files": f"{len(ham):,}", "Command": f"`{command}`"}
            row["filterd's memory, MB"] = f"{costs[0].megabytes:.0f}"
            rows.append(row | {f"{program}, s": f"{cost.cpu_seconds:.2f}" for program, cost in programs})
    print_table(rows)


def report_bulk(inputs: Inputs) -> None:
    lessons = inputs.corpus[: 4 * inputs.usual]
    with run_rspamd() as rspamd, run_filterd() as filterd:
        index = save(lessons, filterd.site.folder)
        ours, theirs, bogofilters = SideBySide(filterd, rspamd).learn(index)
    costs = {"`filterd learn`": ours, "`rspamc learn_ham`, `learn_spam`": theirs, "`bogofilter -n`, `-s`": bogofilters}
    rows = [
        {
            "Command": name,
            "Messages a second": f"{len(lessons) / cost.seconds:,.0f}",
            "CPU, ms a message": f"{1e3 * cost.cpu_seconds / len(lessons):.2f}",
            "Of rspamd's rate": f"{theirs.seconds / cost.seconds:.2f}",
        }
        for name, cost in costs.items()
    ]
    rows[0] |= target(f"≥ {MIN_BULK_RATIO}", theirs.seconds >= MIN_BULK_RATIO * ours.seconds)
    print_table(rows)


def start_row(name: str, command: Sequence[str], limit: float) -> Row:
    seconds, cpu_seconds, _ = map(median, zip(*(measure([command]) for _ in range(STARTS)), strict=True))
    figures = {"Seconds": f"{seconds:.2f}", "The command's CPU, s": f"{cpu_seconds:.2f}"}
    return {"Command": name, **figures, **target(f"< {limit}", seconds < limit)}


def report_start(inputs: Inputs) -> None:
    with run_filterd() as filterd, TemporaryDirectory(prefix="bench-filterd-") as folder:
        stopped = Site(Path(folder))
        filterd.learn_in_bulk(inputs.lessons)
        stopped.output("learn", "--index", save(inputs.lessons, stopped.folder))
        classify = "classify", inputs.modern[0].path
        rows = [
            start_row("`filterd --help`", stopped.command("--help"), MAX_HELP_SECONDS),
            start_row("`filterd classify FILE`, daemon up", filterd.site.command(*classify), MAX_CLASSIFY_SECONDS),
            start_row("`filterd classify FILE`, daemon down", stopped.command(*classify), MAX_CLASSIFY_SECONDS),
        ]
    print_table(rows)
