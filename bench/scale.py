"""A site with 100,000 lessons and a full history: its pages, its long jobs, their effect on mail, and what it costs."""

import argparse
import asyncio
import random
import re
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from threading import Event

import numpy as np
import psutil
from redis import Redis

from bench.harness import usage
from bench.harness.browsing import Request, open_browser
from bench.harness.corpora import Corpora, Mail
from bench.harness.filling import Filler, queue_id_of
from bench.harness.hop import Hop
from bench.harness.sites import scratch_site
from bench.harness.store import EXCERPT_KEYS, HISTORY_KEYS, SPAM_KEYS, counted_bytes, make_refit_due, origin, real_bytes
from bench.harness.tables import Row, print_table, target
from bench.harness.teacher import OTHER
from bench.harness.traffic import Sender, Traffic, recipient_of
from filterd.amounts import DAY
from filterd.mail.reader import read_message
from filterd.store.location import EmbeddedRedis
from filterd.store.packing import pack_excerpt
from tests.support.engines import open_engine
from tests.support.site import Daemon, Site, eventually

A_MILLION_A_DAY = 1e6 / DAY
BRISK = 40
PAGE_TARGET = 0.3
PAGE_GAP = 0.1
CORRECTIONS = 100
JOB_TIMEOUT = 1800
LEDGER_KEYS = tuple(getattr(SPAM_KEYS, name) for name in ("lessons", "excerpts", "increments", "by_time", "by_author"))


class Post:
    """Sends mail at random moments, and notes each message's time from `MAIL` to `250` under what went on meanwhile."""

    def __init__(self, traffic: Traffic, port: int) -> None:
        self.latencies: dict[str, list[float]] = defaultdict(list)
        self._sender = Sender(traffic, [port])
        self._numbers = count()
        self._random = random.Random(0)

    @contextmanager
    def flowing(self, during: str, rate: float = A_MILLION_A_DAY) -> Iterator[None]:
        stop = Event()
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(self._send, self.latencies[during], rate, stop)
            try:
                yield
            finally:
                stop.set()
            sending.result()

    def _send(self, latencies: list[float], rate: float, stop: Event) -> None:
        due = time.perf_counter()
        with closing(self._sender):
            while not stop.wait((due := due + self._random.expovariate(rate)) - time.perf_counter()):
                started = time.perf_counter()
                self._sender.send(next(self._numbers) * 7)  # A stride, so that a short run covers the corpus.
                latencies.append(time.perf_counter() - started)

    def rows(self) -> Iterator[Row]:
        for during, latencies in self.latencies.items():
            figures = zip(
                ("Median", "99th percentile", "Maximum"), np.percentile(latencies, (50, 99, 100)), strict=True
            )
            yield {"Mail during": during, "Messages": len(latencies), **{name: ms(each) for name, each in figures}}


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:,.1f} ms"


def peak_megabytes(pid: int) -> float:
    """Zero once the process has ended."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def job_row(job: str, started: float, cpu: float, peak: float) -> Row:
    seconds = time.perf_counter() - started
    return {"Job": job, "Time": f"{seconds:.1f} s", "CPU": f"{cpu:.1f} s", "Peak RSS": f"{peak:,.0f} MB"}


def command_row(job: str, site: Site, *words: object) -> Row:
    started, cpu, peak = time.perf_counter(), 0.0, 0.0
    with subprocess.Popen(site.command(*words), stdout=subprocess.DEVNULL) as command:
        process = psutil.Process(command.pid)
        while command.poll() is None:
            cpu, peak = sum(process.cpu_times()[:2]), max(peak, peak_megabytes(command.pid))
            time.sleep(0.05)
    if command.returncode:
        raise SystemExit(f"filterd {words[0]} failed")
    return job_row(job, started, cpu, peak)


def refit_row(daemon: Daemon, redis: Redis) -> Row:
    trainer, before, started = daemon.child("the trainer"), origin(redis), time.perf_counter()
    make_refit_due(redis)
    eventually(lambda: origin(redis) != before, JOB_TIMEOUT)
    return job_row("a new trainer refits", started, usage.cpu_seconds([trainer]), peak_megabytes(trainer.pid))


def reload_row(daemon: Daemon) -> Row:
    victim, started = daemon.child("worker 0"), time.perf_counter()
    victim.kill()
    eventually(lambda: not victim.is_running() and daemon.answers("/readyz"))
    worker = daemon.child("worker 0")
    return job_row("a new worker loads the counts", started, usage.cpu_seconds([worker]), peak_megabytes(worker.pid))


def start_row(site: Site) -> Row:
    folder, started = site.folder / "data", time.perf_counter()
    size = sum(path.stat().st_size for path in folder.glob("redis/appendonlydir/*"))
    with EmbeddedRedis(folder) as embedded, Redis.from_url(embedded.url) as redis:
        server = psutil.Process(redis.info()["process_id"])
        job = f"the embedded Redis starts, from {size / 1e6:,.0f} MB of files"
        return job_row(job, started, usage.cpu_seconds([server]), peak_megabytes(server.pid))


def page_rows(
    requests: dict[str, Request], post: Post, serving: Sequence[psutil.Process], rounds: int
) -> Iterator[Row]:
    """Rounds with and without pages alternate, so that both meet the same noise."""
    times = defaultdict(list)
    for _ in range(rounds):
        started = time.perf_counter()
        with post.flowing(f"pages, at {BRISK} messages a second", BRISK):
            for name, request in requests.items():
                times[name].append(measured(request, time.perf_counter))
                time.sleep(PAGE_GAP)
        with post.flowing(f"no pages, at {BRISK} messages a second", BRISK):
            time.sleep(time.perf_counter() - started)
    for name, request in requests.items():
        cpu = statistics.median(measured(request, lambda: usage.cpu_seconds(serving)) for _ in range(5))
        figures = {"CPU": ms(cpu), "Median": ms(statistics.median(times[name])), "Maximum": ms(max(times[name]))}
        yield {"Page": name, **figures, **target("< 300 ms", max(times[name]) < PAGE_TARGET)}


def measured(work: Request, clock: Callable[[], float]) -> float:
    before = clock()
    work()
    return clock() - before


def size_rows(redis: Redis) -> Iterator[Row]:
    for item, keys in ("history entry", HISTORY_KEYS), ("excerpt", EXCERPT_KEYS), ("lesson", LEDGER_KEYS):
        held, real, counted = redis.hlen(keys[0]), real_bytes(redis, keys), counted_bytes(redis, keys[0])
        yield {
            "In Redis": item,
            "Held": f"{held:,}",
            "Bytes each": f"{real / held:,.0f}",
            "Counted against its budget": f"{counted / held:,.0f}" if counted else "",
            "In all": f"{real / 1e6:,.0f} MB",
        }
    memory = redis.info("memory")
    for figure in "used_memory", "used_memory_rss":
        yield {"In Redis": figure, "In all": f"{memory[figure] / 1e6:,.0f} MB"}


def excerpt_row(name: str, corpus: Sequence[Mail]) -> Row:
    packed = statistics.mean(len(pack_excerpt(read_message(mail.raw).excerpt)) for mail in corpus)
    raw = statistics.mean(len(mail.raw) for mail in corpus)
    return {"Corpus": name, "Mean message": f"{raw:,.0f} bytes", "Mean packed excerpt": f"{packed:,.0f} bytes"}


class Meter:
    def __init__(self, daemon: Daemon, redis: Redis) -> None:
        self._redis = redis
        self._processes = {"Redis": daemon.redis(), "Worker": daemon.child("worker 0")}
        self._processes["Trainer"] = daemon.child("the trainer")

    def row(self, cost_of: str, work: Callable[[], int]) -> Row:
        """`work` returns the number of things that it did. Rewrites of the append-only file are put off meanwhile."""
        [(setting, usual)] = self._redis.config_get("auto-aof-rewrite-percentage").items()
        self._redis.config_set(setting, 0)
        eventually(lambda: not self._redis.info("persistence")["aof_rewrite_in_progress"], JOB_TIMEOUT)
        before, started, things = self._read(), time.perf_counter(), work()
        row = {"Cost of": cost_of, "Number": things, "In": f"{time.perf_counter() - started:.0f} s"}
        row |= {name: f"{(now - before[name]) / things:,.2f}" for name, now in self._read().items()}
        self._redis.config_set(setting, usual)
        return row

    def _read(self) -> dict[str, float]:
        state = self._redis.info("everything")
        return {
            **{f"{name} CPU, ms": 1e3 * usage.cpu_seconds([process]) for name, process in self._processes.items()},
            "Requests": state["total_reads_processed"],
            "Commands": state["total_commands_processed"],
            "Network, KB": (state["total_net_input_bytes"] + state["total_net_output_bytes"]) / 1e3,
            "Append-only file, KB": state["aof_current_size"] / 1e3,
        }


def cost_rows(daemon: Daemon, redis: Redis, post: Post, traffic: Traffic, seconds: int) -> list[Row]:
    def rest() -> int:
        time.sleep(seconds)
        return seconds

    def send() -> int:
        with post.flowing("nothing else"):
            rest()
        return len(post.latencies["nothing else"])

    def correct() -> int:
        """A label that contradicts the model makes the dearest lesson."""
        for number in range(0, 59 * CORRECTIONS, 59):
            daemon.post(f"/v1/learn/spam/{OTHER[traffic.label(number)]}", traffic.raw(number))
        return CORRECTIONS

    meter = Meter(daemon, redis)
    works = {"a message, at a million a day": send, "a second at rest": rest, "a correction": correct}
    return [meter.row(name, work) for name, work in works.items()]


async def fill(url: str, corpus: Sequence[Mail], lessons: int, history: dict[str, str]) -> None:
    async with open_engine(url, history=history) as engine:
        await Filler(engine, corpus).fill(lessons)


def measure_serving(daemon: Daemon, redis: Redis, traffic: Traffic, given: argparse.Namespace) -> list[Row]:
    """Prints all but the jobs, which it returns."""
    site, post = daemon.site, Post(traffic, daemon.site.smtp_port)
    with post.flowing("a refit"):
        jobs = [refit_row(daemon, redis)]
        time.sleep(2)  # For the worker to load the new counts.
    print_table(list(size_rows(redis)))
    with open_browser(site) as browser:
        queue_id = queue_id_of(redis.hlen(HISTORY_KEYS[0]))
        requests = browser.requests(recipient_of(1), queue_id, traffic.raw(0))
        print_table(list(page_rows(requests, post, [daemon.child("worker 0"), daemon.redis()], given.rounds)))
    print_table(cost_rows(daemon, redis, post, traffic, given.seconds))
    for job, words in {"`filterd gibbs`": ["gibbs"], "`filterd backup`": ["backup", site.folder / "backup"]}.items():
        with post.flowing(job):
            jobs.append(command_row(job, site, *words))
    print_table(list(post.rows()))
    roles = {"the worker": daemon.child("worker 0"), "the trainer": daemon.child("the trainer")}
    roles["the supervisor"] = psutil.Process(daemon.process.pid)
    print_table([memory_row(role, process) for role, process in roles.items()])
    return [*jobs, reload_row(daemon)]


def memory_row(role: str, process: psutil.Process) -> Row:
    figures = zip(("RSS", "PSS", "Peak RSS"), (*usage.megabytes(process), peak_megabytes(process.pid)), strict=True)
    return {"Process": role, **{name: f"{each:,.0f} MB" for name, each in figures}}


def measure(corpus: Sequence[Mail], given: argparse.Namespace) -> None:
    traffic, history = Traffic(corpus), dict.fromkeys(("max_size", "excerpts_max_size"), given.budget)
    with scratch_site(history=history, gibbs={"settle_time": 0}) as site, scratch_site() as empty_site:
        with EmbeddedRedis(site.folder / "data") as embedded, Hop(site.folder, traffic) as hop:
            asyncio.run(fill(embedded.url, corpus, given.lessons - CORRECTIONS, history))
            site.configure(smtp={"next_hop": hop.url})
            with site.serving() as daemon, Redis.from_url(embedded.url) as redis:
                jobs = measure_serving(daemon, redis, traffic, given)
        backup = site.folder / "backup"
        restore = f"`filterd restore` of {backup.stat().st_size / 1e6:,.0f} MB into an empty store"
        print_table([*jobs, command_row(restore, empty_site, "restore", backup), start_row(site)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder of unpacked corpora")
    parser.add_argument("--lessons", type=int, default=100_000, metavar="N", help="the size of the ledger")
    parser.add_argument("--budget", default="256MiB", metavar="SIZE", help="of the history, and of the excerpts")
    parser.add_argument("--rounds", type=int, default=15, metavar="N", help="ask for each page this often")
    parser.add_argument("--seconds", type=int, default=40, metavar="N", help="measure the cost of mail for this long")
    given = parser.parse_args()
    corpora = {name: Corpora(given.corpora).read(name) for name in ("spamassassin", "modern")}
    print_table([excerpt_row(name, corpus) for name, corpus in corpora.items()])
    measure(corpora["spamassassin"], given)


if __name__ == "__main__":
    main()
