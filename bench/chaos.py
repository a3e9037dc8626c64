"""Mail and lessons flow through two daemons while each part of the site is killed in turn, and Redis fills up.

After every fault the store is compared with what was acknowledged, and each worker with the store.
"""

import argparse
import asyncio
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.harness import usage
from bench.harness.cluster import WORKERS, Cluster, run_cluster, suspended
from bench.harness.corpora import HAM, SPAM, Corpora
from bench.harness.store import EXCERPT_KEYS, HISTORY_KEYS, SPAM_KEYS, counted_bytes, real_bytes
from bench.harness.tables import Row, print_table, target
from bench.harness.teacher import Teacher
from bench.harness.traffic import PATIENCE, Sender, Traffic
from filterd.config.schema import SpamConfig
from filterd.engine.scoring.classifier import recipe_for, sample_of
from filterd.mail.reader import read_message
from tests.support.engines import open_engine
from tests.support.site import Daemon, eventually

SENDERS, TEACHERS = 32, 3
MESSAGES_A_LESSON = 20
FIRST_LESSONS = 450
PROBES = range(-25, 0)
CATCH_UP = 15
BUDGET = 8 << 20
FLAT = 1.1
SETTINGS = {
    "history": {"max_size": BUDGET, "excerpts_max_size": BUDGET},
    "gibbs": {"interval": 120, "pool_size": 1000, "settle_time": 0},
}
LABELS = HAM, SPAM
RECIPE = recipe_for(SpamConfig())


class Findings(NamedTuple):
    """`changes` is how many the workers have had to follow since the last refit. Memory is in MB."""

    wrong_lessons: int
    wrong_counts: int
    wrong_workers: int
    changes: int
    worker_memory: list[float]
    redis_memory: float
    counted: list[int]
    real: list[int]


class Load:
    def __init__(self, cluster: Cluster, traffic: Traffic) -> None:
        smtp, http = zip(*((each.site.smtp_port, each.site.http_port) for each in cluster.daemons), strict=True)
        self.senders = [Sender(traffic, smtp[n % 2 :] + smtp[: n % 2]) for n in range(SENDERS)]
        self.teachers = [Teacher(traffic, http, count(n, TEACHERS), seed=n) for n in range(TEACHERS)]

    def totals(self) -> Counter[str]:
        totals = sum((sender.setbacks.copy() for sender in self.senders), Counter[str]())
        totals["accepted"] = sum(len(sender.accepted) for sender in self.senders)
        for name in "acknowledged", "repeats", "surprises":
            totals[name] = sum(getattr(teacher, name) for teacher in self.teachers)
        return totals

    def run(self, numbers: range, fault: Callable[[], None]) -> Counter[str]:
        """The fault strikes a tenth of the way in. Returns what happened, and under `during` the mail that it met."""

        def send(sender: Sender) -> None:
            with closing(sender):
                for number in waiting:
                    sender.send(number)

        def teach(teacher: Teacher) -> None:
            while not all(each.done() for each in sending):
                if (done := self.totals() - before)["acknowledged"] * MESSAGES_A_LESSON <= done["accepted"]:
                    teacher.act()
                else:
                    time.sleep(0.02)

        waiting, before = iter(numbers), self.totals()
        with ThreadPoolExecutor(SENDERS + TEACHERS) as threads:
            sending = [threads.submit(send, sender) for sender in self.senders]
            teaching = [threads.submit(teach, teacher) for teacher in self.teachers]
            eventually(lambda: (self.totals() - before)["accepted"] >= len(numbers) // 10, PATIENCE)
            struck = self.totals()
            fault()
            during = (self.totals() - struck)["accepted"]
        for each in sending + teaching:
            each.result()
        return self.totals() - before + Counter(during=during)


class Inspector:
    """Borrows filterd's parser and tokenizer for a message's slots, and its engine for a fresh load of the counts."""

    def __init__(self, cluster: Cluster, traffic: Traffic, teachers: list[Teacher]) -> None:
        self._cluster, self._traffic, self._teachers = cluster, traffic, teachers
        self._slots = cache(lambda number: sample_of(read_message(traffic.raw(number)).excerpt, RECIPE).distinct())

    def inspect(self) -> Findings:
        redis, budgeted = self._cluster.redis(), (HISTORY_KEYS, EXCERPT_KEYS)
        together = redis.pipeline().hgetall(SPAM_KEYS.lessons).hgetall(SPAM_KEYS.increments)
        together.hget(SPAM_KEYS.head, "sequence").get(SPAM_KEYS.counts(0)).get(SPAM_KEYS.counts(1))
        lessons, increments, changes, *columns = together.execute()
        book = {number: taught for teacher in self._teachers for number, taught in teacher.book.items()}
        stored = {id.decode(): json.loads(lesson)["label"] for id, lesson in lessons.items()}
        counted = {id.decode(): LABELS[int(increment.split()[0])] for id, increment in increments.items()}
        acknowledged = set(book.values())
        wrong = {id for found in (stored, counted) for id, _ in acknowledged ^ found.items()}
        by_number = {number: increments.get(id.encode()) for number, (id, _) in book.items()}
        return Findings(
            len(wrong),
            self._wrong_counts(by_number, columns),
            self._wrong_workers(),
            int(changes),
            [usage.megabytes(worker)[0] for worker in self._cluster.survivors()],
            redis.info("memory")["used_memory"] / 1e6,
            [counted_bytes(redis, keys[0]) for keys in budgeted],
            [real_bytes(redis, keys) for keys in budgeted],
        )

    def _wrong_counts(self, increments: Mapping[int, bytes | None], columns: list[bytes | None]) -> int:
        difference = np.zeros((len(LABELS), 2**RECIPE.bits + 1), np.int64)
        for label, column in enumerate(columns):
            counts = np.frombuffer(column or b"", ">u4")
            difference[label, : len(counts)] = counts
        for number, increment in increments.items():
            if increment:
                label, mass, step = map(int, increment.split())
                difference[label, self._slots(number)] -= step
                difference[label, -1] -= mass
        return np.count_nonzero(difference)

    def _wrong_workers(self) -> int:
        """Looks again for a while, since a trainer may publish between the fresh load and the probes."""
        deadline = time.monotonic() + CATCH_UP
        while True:
            fresh = asyncio.run(self._probe_fresh_load())
            wrong = sum(self._probe(daemon, name) != fresh for daemon in self._cluster.daemons for name in WORKERS)
            if not wrong or time.monotonic() > deadline:
                return wrong

    async def _probe_fresh_load(self) -> list[dict[str, float]]:
        async with open_engine(self._cluster.store.url) as engine:
            return [(await engine.scan(self._traffic.raw(number))).verdicts[SPAM].probabilities for number in PROBES]

    def _probe(self, daemon: Daemon, worker: str) -> list[dict[str, float]]:
        [other] = set(WORKERS) - {worker}
        with suspended(self._cluster.children[daemon, other]):
            return [daemon.verdict(self._traffic.raw(number))["probabilities"] for number in PROBES]


def fault_row(fault: str, happened: Counter[str], found: Findings) -> Row:
    return {
        "Fault": fault,
        "Accepted meanwhile": f"{happened['during']:,}",
        "4xx": happened["4xx"],
        "Broken": happened["broken"],
        "Lesson calls repeated": happened["repeats"],
        "Changes since a refit": found.changes,
        "Mismatches": found.wrong_lessons + found.wrong_counts + found.wrong_workers,
        "Workers, MB": ", ".join(f"{each:.0f}" for each in found.worker_memory),
        "Redis, MB": f"{found.redis_memory:.0f}",
    }


def none_of(figure: str, number: int) -> Row:
    return {"Figure": figure, "Measured": f"{number:,}", **target("0", number == 0)}


def mail_rows(cluster: Cluster, load: Load, messages: int) -> Iterator[Row]:
    accepted = {number for sender in load.senders for number in sender.accepted}
    arrivals, totals = cluster.hop.arrivals(), load.totals()
    arrived = {each.number for each in arrivals}
    yield {"Figure": "messages accepted", "Measured": f"{len(accepted):,}", **target("all", len(accepted) == messages)}
    yield none_of("accepted and lost", len(accepted - arrived))
    yield none_of("altered", sum(not each.is_intact for each in arrivals))
    yield none_of("refused with a 5xx", totals["5xx"])
    yield {"Figure": "delivered unscored", "Measured": sum(not each.is_scored for each in arrivals)}
    yield {"Figure": "sent again after a 4xx or a broken connection", "Measured": totals["4xx"] + totals["broken"]}
    yield {"Figure": "delivered twice", "Measured": len(arrivals) - len(arrived)}


def store_rows(cluster: Cluster, load: Load, findings: list[Findings]) -> Iterator[Row]:
    totals = load.totals()
    yield {"Figure": "lessons, moves and forgets acknowledged", "Measured": f"{totals['acknowledged']:,}"}
    yield none_of("lessons that differ from what was acknowledged", sum(each.wrong_lessons for each in findings))
    yield none_of("answers that contradict an earlier one", totals["surprises"])
    yield none_of("counts that differ from the sum of the ledger", sum(each.wrong_counts for each in findings))
    yield none_of("workers that differ from a fresh load", sum(each.wrong_workers for each in findings))
    lines = [line for daemon in cluster.daemons for line in daemon.site.log.read_text().splitlines()]
    faults = [line for line in lines if "Traceback" in line or "failed with" in line]
    yield none_of("faults of filterd's own in its log", len(faults))
    for line in faults:
        print(line)


def memory_rows(findings: list[Findings], early: Findings) -> Iterator[Row]:
    for first, last in zip(early.worker_memory, findings[-1].worker_memory, strict=True):
        figure = {"Figure": "a worker's RSS, after the first round and the last"}
        yield {**figure, "Measured": f"{first:.0f} MB, {last:.0f} MB", **target("≤ 10% more", last <= FLAT * first)}
    for at, name in enumerate(("history", "excerpts")):
        counted, real = max(each.counted[at] for each in findings), max(each.real[at] for each in findings)
        budget = target(f"≤ {BUDGET / 2**20:.0f} MiB", counted <= BUDGET)
        yield {"Figure": f"{name} at most, as counted", "Measured": f"{counted / 2**20:.2f} MiB", **budget}
        yield {"Figure": f"{name} at most, by MEMORY USAGE", "Measured": f"{real / 2**20:.2f} MiB"}


def measure(traffic: Traffic, messages: int, rounds: int) -> None:
    with run_cluster(traffic, **SETTINGS) as cluster:
        load = Load(cluster, traffic)
        inspector = Inspector(cluster, traffic, load.teachers)
        for teacher in load.teachers * (FIRST_LESSONS // TEACHERS):
            teacher.act()
        faults, rows, findings = list(cluster.faults().items()) * rounds, [], []
        for at, (name, fault) in enumerate(faults):
            happened = load.run(range(messages * at // len(faults), messages * (at + 1) // len(faults)), fault)
            findings.append(inspector.inspect())
            rows.append(fault_row(name, happened, findings[-1]))
            print(f"{at + 1} of {len(faults)}: {name}, {rows[-1]['Mismatches']} mismatches", file=sys.stderr)
        print_table(rows)
        early = findings[len(cluster.faults()) - 1]
        print_table(
            [*mail_rows(cluster, load, messages), *store_rows(cluster, load, findings), *memory_rows(findings, early)]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpora", type=Path, help="the folder of unpacked corpora")
    parser.add_argument("--messages", type=int, default=100_000, metavar="N", help="send this many in all")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="strike with each fault this often")
    given = parser.parse_args()
    measure(Traffic(Corpora(given.corpora).read("spamassassin")), given.messages, given.rounds)


if __name__ == "__main__":
    main()
