"""The overview of every classifier. With many labels it takes too long for a worker, so the trainer publishes it.

It does so each minute, and whenever a page asks. A page waits a moment for that, and otherwise shows the last one.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from typing import NoReturn

import msgspec

from filterd.amounts import DAY, HOUR
from filterd.engine.quality.health import Health, health_of
from filterd.engine.quality.status import ClassifierStatus, Status
from filterd.engine.quality.window import Window, read_periods
from filterd.engine.scoring.recorder import Recorder
from filterd.engine.scoring.replica import Replica
from filterd.errors import StoreError, describe
from filterd.model.quality import Figure
from filterd.store.connection import Store
from filterd.store.ledger import Freeze
from filterd.store.overview import OverviewStore
from filterd.store.pool import Drift

INTERVAL = 60
STALE_AFTER = 5 * INTERVAL
FRESH_FOR = 1
LONGEST_WAIT, POLL = 0.15, 0.02
MOST_PERIODS = 16
BASES, KINDS = ("audited", "reported"), ("precision", "recall")

log = logging.getLogger("filterd")

Trend = dict[str, dict[str, list[Figure]]]
"""One label's figures by kind, then basis, with one for each period."""


class Summary(msgspec.Struct, frozen=True):
    """The top of the overview: the site, and each classifier's health."""

    time: float
    healths: dict[str, Health]
    frozen: Freeze | None
    pooled: int
    drift: Drift | None

    @property
    def is_stale(self) -> bool:
        return time.time() - self.time > STALE_AFTER


class Period(msgspec.Struct, frozen=True):
    start: int
    verdicts: dict[str, int]


class Detail(msgspec.Struct, frozen=True):
    """One classifier's part of the overview. `periods` are those that had mail, each `seconds` long."""

    status: ClassifierStatus
    refit_lessons: int
    seconds: int
    periods: list[Period]


class Overview:
    def __init__(
        self, store: Store, replicas: Mapping[str, Replica], recorder: Recorder, status: Callable[[], Awaitable[Status]]
    ) -> None:
        self._stored = OverviewStore(store)
        self._replicas, self._recorder, self._status = replicas, recorder, status

    async def summary(self) -> Summary | None:
        asked, summary = time.time(), await self._stored.part("summary", Summary)
        if summary and summary.time > asked - FRESH_FOR:
            return summary
        await self._recorder.flush()
        await self._stored.request_refresh()
        while (latest := await self._stored.part("summary", Summary)) == summary and time.time() < asked + LONGEST_WAIT:
            await asyncio.sleep(POLL)
        return latest

    async def detail(self, name: str) -> Detail | None:
        return await self._stored.part(f"detail {name}", Detail)

    async def trend(self, name: str, label: str) -> Trend:
        return await self._stored.part(f"trend {name} {label}", Trend) or {}

    async def publish_forever(self) -> NoReturn:
        due = 0.0
        while True:
            try:
                if time.monotonic() >= due or await self._stored.wait_for_request():
                    started, due = time.monotonic(), time.monotonic() + INTERVAL
                    await self.publish()
                    await asyncio.sleep(time.monotonic() - started)  # Pages get at most half of the trainer's time.
            except StoreError:
                await asyncio.sleep(1)  # The workers log that the store is away.
            except Exception as fault:
                log.error("the overview failed with %s", describe(fault))
                await asyncio.sleep(INTERVAL)

    async def publish(self) -> None:
        now, status = time.time(), await self._status()
        parts: dict[str, object] = {}
        healths = {}
        for name, replica in self._replicas.items():
            seconds, windows = await self._periods(replica)
            periods = [Period(start, window.verdicts) for start, window in windows.items()]
            lately = windows[max(windows)] if windows and max(windows) + seconds > now - DAY else None
            healths[name] = health_of(replica.config, status.classifiers[name], lately)
            refit_lessons = (await replica.state()).generation.lessons
            parts[f"detail {name}"] = Detail(status.classifiers[name], refit_lessons, seconds, periods)
            parts |= {f"trend {name} {label}": _trend(windows, label) for label in replica.config.labels}
        summary = Summary(now, healths, status.frozen, status.pooled, status.drift)
        await self._stored.publish(parts | {"summary": summary})

    async def _periods(self, replica: Replica) -> tuple[int, dict[int, Window]]:
        """The shortest periods that still fit in a chart: a new site sees hours, and an old one days."""
        hours = await self._recorder.history.tallies(replica.name, HOUR)
        span = max(hours, default=0) - min(hours, default=0) + HOUR
        lengths = HOUR, 6 * HOUR, DAY * math.ceil(span / DAY / MOST_PERIODS)
        seconds = next(length for length in lengths if span <= length * MOST_PERIODS)
        return seconds, await read_periods(self._recorder.history, replica, seconds)


def _trend(windows: dict[int, Window], label: str) -> Trend:
    return {
        kind: {basis: [window.figure(basis, label, kind) for window in windows.values()] for basis in BASES}
        for kind in KINDS
    }
