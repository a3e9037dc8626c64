"""Whether the audited 95% interval holds the true precision and recall, and how far the reported basis is off.

A stream is scored once. Each run replays its verdicts into an empty Redis as a week of mail, so that the store draws
a new sample. The figures are read as a scrape reads them.
"""

import asyncio
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec

from bench.harness.corpora import HAM, SPAM, Mail
from bench.harness.options import parse_options
from bench.harness.tables import Row, print_table, target
from filterd.amounts import DAY
from filterd.config.schema import Config
from filterd.engine.engine import Engine
from filterd.engine.learning.replay import replay as refitted
from filterd.engine.quality.window import Window, read_window
from filterd.engine.scoring.classifier import Query, recipe_for, sample_of
from filterd.engine.scoring.signals import verdict_of
from filterd.mail.message import Excerpt, Message
from filterd.mail.reader import read_message
from filterd.sequences import batches
from filterd.store.audits import Audits
from filterd.store.connection import Store
from filterd.store.history import Arrival, Record
from filterd.store.ledger import Lesson
from filterd.store.verdicts import PastVerdict
from tests.support.redis_server import RedisServer

RUNS, LEAST_HELD = 100, 90
REPORTED_SHARE = 0.3
MODELS = {HAM: 100, SPAM: 25}, {HAM: 1000, SPAM: 500}
WEEK = 6.9 * DAY  # Nothing may leave the history during a run.
CONFIG = Config()


class Scored(NamedTuple):
    """`recorded` is the verdict as the history keeps it."""

    truth: str
    verdict: str
    recorded: Record


class Run(NamedTuple):
    """The window after the reports, after half of the audit's answers, and after all."""

    reported: Window
    half: Window
    whole: Window


def score(engine: Engine, stream: Sequence[Mail], lessons: Mapping[str, int]) -> Iterator[Scored]:
    """Teaches the first messages of each label and scores the others. A repeat counts once, as in the history."""
    config, truths, samples = CONFIG.classifiers.spam, {}, {}
    for mail in stream:
        message = read_message(mail.raw)
        truths[message.id], samples[message.id] = mail.label, sample_of(message.excerpt, recipe_for(config))
    taught = {id: label for label in lessons for id in [id for id in truths if truths[id] == label][: lessons[label]]}
    classifier = refitted(
        config, 1, {id: Lesson(label, "admin", 0) for id, label in taught.items()}, samples.__getitem__
    )
    for id, truth in truths.items():
        if id not in taught:
            verdict = verdict_of(classifier, Query(Message(id, Excerpt()), samples[id]))
            past = PastVerdict.of(verdict.label, verdict.probabilities, verdict.reason, verdict.rules)
            yield Scored(truth, verdict.label, engine.history.record(id, None, {SPAM: past}, Arrival(), ()))


def arriving(record: Record, id: str, moment: float) -> Record:
    verdicts = msgspec.json.decode(record.verdicts) | {"time": moment}
    return record._replace(id=id, time=moment, verdicts=msgspec.json.encode(verdicts))


async def replay(engine: Engine, stream: Sequence[Scored], draw: random.Random) -> Run:
    """The audit is answered in the order of the ids, so each run gives the messages new ones."""
    mail, now = {draw.randbytes(16).hex(): each for each in stream}, time.time()
    moments = sorted(now - draw.uniform(0, WEEK) for _ in mail)
    records = [arriving(mail[id].recorded, id, moment) for id, moment in zip(mail, moments, strict=True)]
    for some in batches(records, 200):
        await engine.history.write(some)
    errors = [(each.truth, Message(id, Excerpt())) for id, each in mail.items() if each.verdict != each.truth]
    await engine.teacher(SPAM).learn_later([error for error in errors if draw.random() < REPORTED_SHARE], "reader")
    windows, audits = [await read_window(engine.history, engine.replicas[SPAM])], Audits(engine.store, SPAM)
    waiting = await engine.review(SPAM).open_audits()
    for half in waiting[: len(waiting) // 2], waiting[len(waiting) // 2 :]:
        for id in half:
            await audits.set_answer(id, Lesson(mail[id].truth, "auditor", now))
        windows.append(await read_window(engine.history, engine.replicas[SPAM]))
    return Run(*windows)


def true_figure(stream: Sequence[Scored], label: str, figure: str) -> float:
    among = [each for each in stream if (each.verdict if figure == "precision" else each.truth) == label]
    return fmean(each.verdict == each.truth for each in among)


def compare(runs: Sequence[Run], label: str, figure: str, truth: float) -> Row:
    """A run that has no audited figure has missed."""
    reported = [run.reported.reported.labels[label].figures()[figure].value for run in runs]
    row = {"Figure": f"{label} {figure}", "True": f"{truth:.2%}"}
    row["Reported, bias"] = f"{100 * (fmean(each for each in reported if each is not None) - truth):+.2f}"
    least_held = RUNS
    for name, windows in ("All", [run.whole for run in runs]), ("Half", [run.half for run in runs]):
        found = [each for w in windows if (each := w.audited.labels[label].figures()[figure]).value is not None]
        held = sum(each.low <= truth <= each.high for each in found)
        least_held = min(least_held, held)
        row[f"{name}: bias"] = f"{100 * (fmean(each.value for each in found) - truth):+.2f}"
        row[f"{name}: width"] = f"{100 * fmean(each.high - each.low for each in found):.1f}"
        row[f"{name}: held"] = str(held)
    return row | target(f"{LEAST_HELD} of {RUNS}", least_held >= LEAST_HELD)


async def measure(redis: RedisServer, name: str, mail: Sequence[Mail], lessons: Mapping[str, int]) -> None:
    store, runs = Store(redis.url), []
    stream = list(score(Engine(CONFIG, store), mail, lessons))
    for seed in range(RUNS):
        redis.client.flushall()
        engine = Engine(CONFIG, store)
        await engine.sync()
        runs.append(await replay(engine, stream, random.Random(seed)))
    await store.close()
    wrong = sum(each.verdict != each.truth for each in stream)
    print(
        f"{name}, after {lessons[HAM]:,} ham and {lessons[SPAM]} spam lessons: {len(stream):,} messages, {wrong:,} of "
        f"them wrong or unsure, and {fmean(run.whole.answered.samples for run in runs):.0f} in a sample.\n"
    )
    figures = [(label, figure) for label in (SPAM, HAM) for figure in ("precision", "recall")]
    print_table([compare(runs, *each, true_figure(stream, *each)) for each in figures])


def main() -> None:
    options = parse_options(__doc__, ["spamassassin", "enron1"])
    with TemporaryDirectory() as folder, RedisServer(Path(folder)) as redis:
        for name in options.streams:
            for lessons in MODELS:
                asyncio.run(measure(redis, name, options.corpora.read(name), lessons))


if __name__ == "__main__":
    main()
