"""The engine: one process's way to classify, teach and explain, whichever door the request came through."""

import asyncio
import logging
import time
from contextlib import suppress
from typing import NoReturn

from filterd.auth.tokens import TokenRegistry
from filterd.config.schema import Config
from filterd.engine.counters import Counters
from filterd.engine.learning.eviction import trim
from filterd.engine.learning.pool import Pool
from filterd.engine.learning.refit import refit
from filterd.engine.learning.teaching import Teacher
from filterd.engine.scoring.explain import Explanation, explain
from filterd.engine.scoring.recorder import Recorder, wait_for_other_workers
from filterd.engine.scoring.replica import Replica
from filterd.engine.scoring.scorer import NO_ENVELOPE, Scorer, work_on
from filterd.engine.scoring.verdict import Classification
from filterd.errors import NotFoundError, StoreError, describe
from filterd.mail.message import Excerpt, Message
from filterd.names import check_id, known_name
from filterd.store.connection import Store
from filterd.store.counts import Generation
from filterd.store.history import History
from filterd.store.packing import unpack_excerpt

__all__ = ["NO_ENVELOPE", "Classification", "Engine", "work_on"]

SYNC_INTERVAL = 0.25

log = logging.getLogger("filterd")


class Engine:
    def __init__(self, config: Config, store: Store, counters: Counters | None = None, admin_token: str = "") -> None:
        self.config = config
        self.store = store
        self.counters = counters or Counters(config)
        self.history = History(store, config.history)
        self.pool = Pool(store, config.history)
        self.recorder = Recorder(self.history, self.counters)
        self.replicas = {name: Replica(store, name, each) for name, each in config.classifiers.by_name().items()}
        self._teachers = {name: Teacher(store, replica, config) for name, replica in self.replicas.items()}
        self.tokens = TokenRegistry(store, admin_token)
        self._scorer = Scorer(config, self.replicas, self.counters, self.recorder)
        self.rulebooks = self._scorer.rulebooks
        self.classify = self._scorer.classify
        self.judge = self._scorer.judge
        self.score = self._scorer.score

    def name(self, typed: str) -> str:
        return known_name(typed, self.replicas, "classifier")

    def names(self, typed: str | None) -> list[str]:
        """The classifier that was named, or else all."""
        return list(self.replicas) if typed is None else [self.name(typed)]

    def teacher(self, classifier: str) -> Teacher:
        return self._teachers[self.name(classifier)]

    @property
    def can_score(self) -> bool:
        return all(map(self._scorer.usable, self.replicas))

    async def explain(self, classifier: str, message: Message, person: str = "") -> Explanation:
        name = self.name(classifier)
        if not (usable := self._scorer.usable(name)):
            raise StoreError(f"the counts of {name} are not loaded, or await a refit")
        envelope = NO_ENVELOPE
        with suppress(StoreError):  # Rules may turn on the client, which only the history knows.
            envelope = past.envelopes[0] if (past := await self.history.find(message.id)) else envelope
        rules = self.rulebooks[name].fired(message.excerpt, envelope)
        threads = await self._scorer.thread_labels(message, envelope)
        return explain(name, usable, message, rules, threads.get(name), person)

    async def recall(self, id: str) -> Message:
        """A recent or taught message, by its id."""
        id = check_id(id)
        await self.recorder.flush()
        if (excerpt := await self._stored_excerpt(id)) is None:
            await wait_for_other_workers()
            excerpt = await self._stored_excerpt(id)
        if excerpt is None:
            raise NotFoundError(f"no recent or taught message has the id {id}: give the message itself")
        return Message(id, excerpt)

    async def refit(self, classifier: str, unless_after: str = "", keep_guesses: bool = True) -> Generation:
        """What Gibbs passes taught the spam classifier outlasts a refit, unless they are switched off."""
        name, keep_guesses = self.name(classifier), keep_guesses and self.config.gibbs.enabled
        generation = await refit(self.store, name, self.replicas[name].config, unless_after, keep_guesses)
        return await self.refit(name) if await self._teachers[name].respell() else generation

    async def trim(self, classifier: str) -> int:
        name = self.name(classifier)
        return await trim(self._teachers[name], self.replicas[name], self.config.store.max_lessons)

    async def sync(self) -> None:
        started = time.time()
        for replica in self.replicas.values():
            await replica.sync()
        await self.tokens.sync()
        self.counters.set("synced_at", started)

    async def try_sync(self) -> None:
        """Logs the start and the end of an outage, once each."""
        try:
            await self.sync()
        except Exception as fault:  # Whatever is wrong with the store, mail must go on.
            if not self._scorer.store_is_away:
                cause = fault if isinstance(fault, StoreError) else f"the store cannot be read: {describe(fault)}"
                log.warning("%s; mail is still delivered, and learning fails until it is back", cause)
            self._scorer.store_is_away = True
        else:
            if self._scorer.store_is_away:
                log.info("the store is back")
            self._scorer.store_is_away = False

    async def sync_forever(self) -> NoReturn:
        while True:
            await asyncio.sleep(SYNC_INTERVAL)
            await self.try_sync()

    async def _stored_excerpt(self, id: str) -> Excerpt | None:
        if (recent := await self.history.excerpt(id)) is not None:
            return recent
        for teacher in self._teachers.values():
            [entry] = await teacher.ledger.entries([id])
            if entry:
                return unpack_excerpt(entry.packed_excerpt)
        return None
