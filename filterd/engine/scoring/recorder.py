"""Writes the history in batches, off the delivery path.

While Redis is away the records wait in memory, up to a bound; past it the newest are dropped and counted.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import NoReturn

import msgspec

from filterd.engine.counters import Counters
from filterd.engine.scoring.threads import own_thread_keys
from filterd.engine.scoring.verdict import Classification
from filterd.errors import StoreError, describe
from filterd.mail.message import Envelope, Excerpt
from filterd.store.history import History, PastVerdict, Record

INTERVAL = 0.25
BATCH = 200
MAX_WAITING_BYTES = 24 << 20
PACKED_TOGETHER = 32  # The compressor is twice as fast once it is in the CPU's cache.

log = logging.getLogger("filterd")


class Arrival(msgspec.Struct, frozen=True, gc=False):
    """A message that could not be read has no excerpt. It is `threaded` if a classifier follows its thread.

    `delivered_score` is the spam model's raw score, if that decided where the message was delivered.
    """

    time: float
    judgement: Classification
    excerpt: Excerpt | None
    envelope: Envelope
    threaded: bool
    delivered_score: float | None = None


async def wait_for_other_workers() -> None:
    """Until the history has a message that has just passed, whichever worker saw it."""
    await asyncio.sleep(2 * INTERVAL)


class Recorder:
    def __init__(self, history: History, counters: Counters) -> None:
        self.history = history
        self._counters = counters
        self._unpacked: list[Arrival] = []
        self._waiting: deque[Record] = deque()
        self._waiting_bytes = 0
        self._flushing = asyncio.Lock()

    def add(self, arrival: Arrival) -> None:
        if self._waiting_bytes > MAX_WAITING_BYTES:
            self._counters.add("history_dropped")
            return
        self._unpacked.append(arrival)
        if len(self._unpacked) >= PACKED_TOGETHER:
            self._pack()

    async def flush(self) -> None:
        """Writes what was waiting at the call."""
        self._pack()
        async with self._flushing:
            for _ in range(0, len(self._waiting), BATCH):
                batch = list(islice(self._waiting, BATCH))
                await self.history.write(batch)
                for _ in batch:
                    self._waiting_bytes -= _size(self._waiting.popleft())

    async def flush_thread(self, keys: Sequence[str]) -> None:
        """A reply may come before the record of the message that it answers is written."""
        self._pack()
        if any(key in record.thread_keys for record in islice(reversed(self._waiting), BATCH) for key in keys):
            await self.flush()

    async def flush_forever(self) -> NoReturn:
        while True:
            await asyncio.sleep(INTERVAL)
            with suppress(StoreError):
                await self.flush()

    def _pack(self) -> None:
        for arrival in self._unpacked:
            try:
                record = self._record(arrival)
            except Exception as fault:  # Delivery matters more than its record.
                self._counters.add("history_dropped")
                log.error("id=%s is not in the history after %s", arrival.judgement.id, describe(fault))
            else:
                self._waiting.append(record)
                self._waiting_bytes += _size(record)
        self._unpacked.clear()

    def _record(self, arrival: Arrival) -> Record:
        judgement, excerpt = arrival.judgement, arrival.excerpt
        verdicts = {
            name: PastVerdict.of(verdict.label, verdict.probabilities, verdict.reason, verdict.rules)
            for name, verdict in judgement.verdicts.items()
        }
        keys = own_thread_keys(excerpt) if excerpt and arrival.threaded else ()
        return self.history.record(
            judgement.id, excerpt, verdicts, arrival.envelope, keys, arrival.time, arrival.delivered_score
        )


def _size(record: Record) -> int:
    return len(record.excerpt) + len(record.envelope) + 500
