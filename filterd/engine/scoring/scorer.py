"""A message's bytes to a judgement by every classifier that reads it, which is counted and can be recorded.

Scoring goes on without Redis, and a fault in it gives `unscored`.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import TypeVar

from filterd.background import run_abandonable
from filterd.config.schema import Config
from filterd.config.values import SPAM, UNSCORED
from filterd.engine.counters import Counters
from filterd.engine.scoring.classifier import Classifier, rulebook_for
from filterd.engine.scoring.recorder import Arrival, Recorder
from filterd.engine.scoring.replica import Replica
from filterd.engine.scoring.routing import applies
from filterd.engine.scoring.threads import follows_threads, parent_keys
from filterd.engine.scoring.verdict import NO_VERDICT, Classification
from filterd.errors import StoreError, describe
from filterd.features.presets import PRESETS
from filterd.features.tokenizer import FEATURE_VERSION, tokenize
from filterd.mail.identity import id_of_unreadable
from filterd.mail.message import Envelope, Message
from filterd.mail.reader import read_message
from filterd.store.history import ThreadLabel

THREAD_TIMEOUT = 0.5
NO_ENVELOPE = Envelope()
LARGE = 256 << 10  # Work on a larger message goes to a thread, so that it holds up no other.
_NO_FIELDS = frozenset[str]()

T = TypeVar("T")
log = logging.getLogger("filterd")


async def work_on(raw: bytes, work: Callable[[bytes], T], timeout: float | None = None) -> T:
    return work(raw) if len(raw) <= LARGE else await asyncio.wait_for(run_abandonable(work, raw), timeout)


class Scorer:
    def __init__(self, config: Config, replicas: Mapping[str, Replica], counters: Counters, recorder: Recorder) -> None:
        self.rulebooks = {name: rulebook_for(replica.config, config) for name, replica in replicas.items()}
        self.store_is_away = False
        reads_replies = any("quote" in PRESETS[replica.config.preset].fields for replica in replicas.values())
        self._read = partial(read_message, replies=reads_replies)
        self._timeout = config.scoring_timeout
        self._is_shadow = config.shadow
        self._replicas = replicas
        self._counters = counters
        self._recorder = recorder
        self._threaded = [name for name, replica in replicas.items() if follows_threads(replica.config)]

    def usable(self, name: str) -> Classifier | None:
        classifier = self._replicas[name].classifier
        return classifier if classifier and classifier.recipe.feature_version == FEATURE_VERSION else None

    def classify(
        self,
        message: Message,
        envelope: Envelope = NO_ENVELOPE,
        threads: Mapping[str, ThreadLabel] = {},
        caller: str = "",
    ) -> Classification:
        """Tokenizes once for all classifiers. One whose counts are not loaded yet says `unscored`.

        The verdict is for the only recipient, or for the `caller` if there is none. Several get the site's.
        """
        person, *others = envelope.recipients or (caller,)
        person = "" if others else person
        judgement, usable, fields = self._unscored(message.id, envelope), {}, _NO_FIELDS
        for name in judgement.verdicts:
            if classifier := self.usable(name):
                usable[name] = classifier
                fields |= classifier.fields
        tokens = tokenize(message.excerpt, fields)
        for name, classifier in usable.items():
            sample, rules = classifier.sample(tokens), self.rulebooks[name].fired(message.excerpt, envelope)
            judgement.verdicts[name] = classifier.verdict(message.id, sample, rules, threads.get(name), person)
        return judgement

    async def judge(
        self, raw: bytes, envelope: Envelope | None = None, *, record: bool = True, caller: str = ""
    ) -> Classification:
        """Only a message with an envelope is recorded, and it counts as delivered."""
        arrival = await self.score(raw, envelope or NO_ENVELOPE, caller)
        if envelope is not None and record:
            self._recorder.add(arrival)
        return arrival.judgement

    async def score(self, raw: bytes, envelope: Envelope, caller: str = "") -> Arrival:
        """Never raises: a fault or a time-out gives `unscored`. The result is ready for the recorder."""
        started = time.perf_counter()
        message = raw_score = None
        try:
            message = await work_on(raw, self._read, self._timeout)
            judgement = self.classify(message, envelope, await self.thread_labels(message, envelope), caller)
            if not self._is_shadow and (spam := self.usable(SPAM)):
                raw_score = spam.raw_score(judgement.verdicts[SPAM])
        except Exception as fault:
            judgement = self._unscored(message.id if message else await work_on(raw, id_of_unreadable), envelope)
            log.error("id=%s is %s after %s", judgement.id, UNSCORED, describe(fault))
        self._count(judgement, time.perf_counter() - started)
        threaded = not judgement.verdicts.keys().isdisjoint(self._threaded)
        return Arrival(time.time(), judgement, message.excerpt if message else None, envelope, threaded, raw_score)

    async def thread_labels(self, message: Message, envelope: Envelope) -> dict[str, ThreadLabel]:
        """The one question that scoring puts to Redis. Without a quick answer, a reply is judged by its text."""
        if not self._threaded or self.store_is_away:
            return {}
        names = [name for name in self._threaded if applies(self._replicas[name].config, envelope)]
        if names and (keys := parent_keys(message.excerpt)):
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(THREAD_TIMEOUT):
                    await self._recorder.flush_thread(keys)
                    return await self._recorder.history.thread_labels(message.id, keys, names)
        return {}

    def _unscored(self, id: str, envelope: Envelope) -> Classification:
        replicas = self._replicas.items()
        return Classification(id, {name: NO_VERDICT for name, replica in replicas if applies(replica.config, envelope)})

    def _count(self, judgement: Classification, seconds: float) -> None:
        self._counters.observe("scoring", seconds)
        for name, verdict in judgement.verdicts.items():
            self._counters.add(("verdicts", name, verdict.label))
            for rule in verdict.rules:
                self._counters.add(("rule_hits", name, rule))
