"""The overview of every classifier. With many labels it takes too long for a worker, so the trainer publishes it.

It does so each minute, and whenever a page asks. A page waits a moment for that, and otherwise shows the last one.
"""

import asyncio
import logging
import math
import time
from typing import NoReturn

import msgspec

from filterd.amounts import DAY, HOUR
from filterd.engine.engine import Engine
from filterd.engine.quality.health import Health, judge_health, window_figure
from filterd.engine.quality.status import ClassifierStatus, read_status
from filterd.engine.quality.window import Window, read_periods
from filterd.errors import StoreError, describe
from filterd.model.quality import Figure
from filterd.store.freeze import Freeze
from filterd.store.overview import OverviewStore
from filterd.store.pool import Drift

INTERVAL = 60
STALE_AFTER = 5 * INTERVAL
FRESH_FOR = 1
PATIENCE, GLANCE = 0.15, 0.02
MOST_PERIODS = 16
BASES, KINDS = ("audited", "reported"), ("precision", "recall")

log = logging.getLogger("filterd")

Trend = dict[str, dict[str, list[Figure]]]
"""One label's figures by kind, then basis, with one for each period."""


class Summary(msgspec.Struct, frozen=True):
    time: float
    healths: dict[str, Health]
    frozen: Freeze | None
    pooled: int
    drift: Drift | None


class Period(msgspec.Struct, frozen=True):
    start: int
    verdicts: dict[str, int]


class Detail(msgspec.Struct, frozen=True):
    """`periods` are those that had mail, each `seconds` long."""

    status: ClassifierStatus
    refit_lessons: int
    seconds: int
    periods: list[Period]


async def read_summary(engine: Engine) -> Summary | None:
    stored, asked = OverviewStore(engine.store), time.time()
    summary = await stored.part("summary", Summary)
    if summary and summary.time > asked - FRESH_FOR:
        return summary
    await engine.recorder.flush()
    await stored.ring()
    while (latest := await stored.part("summary", Summary)) == summary and time.time() < asked + PATIENCE:
        await asyncio.sleep(GLANCE)
    return latest


async def read_detail(engine: Engine, name: str) -> Detail | None:
    return await OverviewStore(engine.store).part(f"detail {name}", Detail)


async def read_trend(engine: Engine, name: str, label: str) -> Trend:
    return await OverviewStore(engine.store).part(f"trend {name} {label}", Trend) or {}


async def publish_overview_forever(engine: Engine) -> NoReturn:
    due = 0.0
    while True:
        try:
            if time.monotonic() >= due or await OverviewStore(engine.store).hears_bell():
                started, due = time.monotonic(), time.monotonic() + INTERVAL
                await publish_overview(engine)
                await asyncio.sleep(time.monotonic() - started)  # Eager readers get at most half of the trainer.
        except StoreError:
            await asyncio.sleep(1)  # The workers log that the store is away.
        except Exception as fault:
            log.error("the overview failed with %s", describe(fault))
            await asyncio.sleep(INTERVAL)


async def publish_overview(engine: Engine) -> None:
    now, status = time.time(), await read_status(engine)
    parts: dict[str, object] = {}
    healths = {}
    for name, its_status in status.classifiers.items():
        config, generation = engine.replicas[name].config, (await engine.replicas[name].head()).generation
        seconds, windows = await _periods(engine, name)
        periods = [Period(start, window.verdicts) for start, window in windows.items()]
        lately = windows[max(windows)] if windows and max(windows) + seconds > now - DAY else None
        healths[name] = judge_health(config, its_status, lately)
        parts[f"detail {name}"] = Detail(its_status, generation.lessons, seconds, periods)
        parts |= {f"trend {name} {label}": _trend(windows, label) for label in config.labels}
    summary = Summary(now, healths, status.frozen, status.pooled, status.drift)
    await OverviewStore(engine.store).publish(parts | {"summary": summary})


async def _periods(engine: Engine, name: str) -> tuple[int, dict[int, Window]]:
    """The shortest periods of which a chart can show all: a new site sees hours, and an old one days."""
    hours = await engine.history.tallies(name, HOUR)
    span = max(hours, default=0) - min(hours, default=0) + HOUR
    lengths = HOUR, 6 * HOUR, DAY * math.ceil(span / DAY / MOST_PERIODS)
    seconds = next(length for length in lengths if span <= length * MOST_PERIODS)
    return seconds, await read_periods(engine, name, seconds)


def _trend(windows: dict[int, Window], label: str) -> Trend:
    return {
        kind: {basis: [window_figure(window, basis, label, kind) for window in windows.values()] for basis in BASES}
        for kind in KINDS
    }
