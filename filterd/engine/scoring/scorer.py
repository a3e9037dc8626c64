"""Takes a message's bytes to the verdicts of every classifier that reads it.

Scoring goes on without Redis, and a fault in it gives `unscored`.
"""

import asyncio
import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from filterd.background import work_on
from filterd.config.schema import Config
from filterd.config.values import SPAM, UNSCORED
from filterd.counters import Counters
from filterd.engine.scoring.classifier import Classifier, Query
from filterd.engine.scoring.recorder import Recorder
from filterd.engine.scoring.replica import Replica
from filterd.engine.scoring.routing import applies, follows_threads, parent_keys
from filterd.engine.scoring.signals import personal_verdict, site_verdict
from filterd.engine.scoring.verdict import NO_VERDICT, Classification, Verdicts
from filterd.errors import StoreError, describe
from filterd.features.presets import PRESETS
from filterd.features.tokenizer import FEATURE_VERSION, TokenSet
from filterd.mail.identity import id_of_unreadable
from filterd.mail.message import Envelope, Message
from filterd.mail.reader import read_message
from filterd.store.history import ThreadLabel

THREAD_TIMEOUT = 0.5
NO_ENVELOPE = Envelope()

log = logging.getLogger("filterd")


class Scorer:
    def __init__(self, config: Config, replicas: Mapping[str, Replica], counters: Counters, recorder: Recorder) -> None:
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
        """Without recipients, the verdicts are the `caller`'s. A classifier that is not loaded says `unscored`."""
        site, people = self._unscored(envelope), envelope.recipients or (caller,)
        by_recipient = [dict(site) for _ in people]
        usable = {name: classifier for name in site if (classifier := self.usable(name))}
        tokens = TokenSet(message.excerpt, frozenset().union(*(each.fields for each in usable.values())))
        for name, classifier in usable.items():
            rules = self._replicas[name].rulebook.fired(message.excerpt, envelope)
            query = Query(message, classifier.sample(tokens), rules, threads.get(name))
            site[name] = site_verdict(classifier, query)
            for verdicts, person in zip(by_recipient, people, strict=True):
                verdicts[name] = personal_verdict(classifier, query, site[name], person)
        result = Classification(message.id, message.excerpt, envelope, site, by_recipient)
        if SPAM in usable and not self._is_shadow:
            return replace(result, raw_score=usable[SPAM].raw_score(result.verdicts[SPAM]))
        return result

    async def scan(self, raw: bytes, envelope: Envelope, caller: str) -> Classification:
        started, message = time.perf_counter(), None
        try:
            message = await work_on(raw, self._read, self._timeout)
            result = self.classify(message, envelope, await self.thread_labels(message, envelope), caller)
        except Exception as fault:
            id = message.id if message else await work_on(raw, id_of_unreadable)
            result = Classification(id, message.excerpt if message else None, envelope, self._unscored(envelope))
            log.error("id=%s is %s after %s", id, UNSCORED, describe(fault))
        self._counters.observe("scoring", time.perf_counter() - started)
        for name, verdict in result.verdicts.items():
            self._counters.add(("verdicts", name, verdict.label))
            for rule in verdict.rules:
                self._counters.add(("rule_hits", name, rule))
        return result

    async def thread_labels(self, message: Message, envelope: Envelope) -> dict[str, ThreadLabel]:
        """Scoring asks Redis for nothing else. Without a quick answer, a reply is scored by its text alone."""
        if not self._threaded or self.store_is_away:
            return {}
        names = [name for name in self._threaded if applies(self._replicas[name].config, envelope)]
        if names and (keys := parent_keys(message.excerpt)):
            with suppress(StoreError, TimeoutError):
                async with asyncio.timeout(THREAD_TIMEOUT):
                    await self._recorder.flush_thread(keys)
                    return await self._recorder.history.thread_labels(message.id, keys, names)
        return {}

    def _unscored(self, envelope: Envelope) -> Verdicts:
        return {name: NO_VERDICT for name, replica in self._replicas.items() if applies(replica.config, envelope)}
