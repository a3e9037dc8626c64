"""The mail that nobody has labelled: what goes into the pool, what a pass draws from it, and how it drifts."""

import time
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from filterd.amounts import DAY
from filterd.config.schema import GibbsConfig, HistoryConfig
from filterd.errors import InvalidInputError
from filterd.features.tokenizer import TokenSet
from filterd.mail.message import Message
from filterd.model.information import kl_divergence
from filterd.sequences import Mapped, batches
from filterd.store.connection import Store
from filterd.store.history import History
from filterd.store.ledger import Ledger
from filterd.store.packing import unpack_excerpt
from filterd.store.pool import Drift, PoolStore

HALF_LIFE = 2 * DAY
NEARLY_FULL = 0.95
DRIFT_FIELDS = ("subject", "word")
DRIFT_BITS = 10  # Few buckets, so that a small sample does not look like drift.
DRIFT_SAMPLES = range(50, 1000)


def draw(arrivals: Mapping[str, float], limit: int, seed: int) -> list[str]:
    """A sample without replacement, in the order of the ids. A message's weight halves with each HALF_LIFE of age.

    >>> draw({"old": 0, "new": 100 * DAY, "newer": 101 * DAY}, 2, seed=0)
    ['new', 'newer']
    """
    ids = sorted(arrivals)
    log_weights = np.array([arrivals[id] for id in ids]) * (np.log(2) / HALF_LIFE)
    keys = log_weights + np.random.default_rng(seed).gumbel(size=len(ids))
    return [ids[at] for at in np.sort(np.argsort(-keys)[:limit])]


class Pool:
    """The excerpts of recent mail, which Gibbs passes, clustering and review read."""

    def __init__(self, store: Store, config: HistoryConfig) -> None:
        self.stored = PoolStore(store)
        self._store = store
        self._config = config

    async def add(self, messages: Iterable[Message]) -> int:
        """They enter neither the history nor the gauges, since they did not pass through the filter."""
        if not self._config.excerpts_max_size:
            raise InvalidInputError("the pool is switched off: history.excerpts_max_size is 0")
        history, added = History(self._store, self._config), set[str]()
        for batch in batches(messages, 200):
            await history.write([history.pool_record(message) for message in batch])
            added.update(message.id for message in batch)
        return len(added)

    async def unlabeled(self, classifier: str, limit: int, seed: int = 0) -> Sequence[Message]:
        taught = await Ledger(self._store, classifier).ids()
        arrivals = {id: time for id, time in (await self.stored.arrivals()).items() if id not in taught}
        return await self.messages(draw(arrivals, limit, seed))

    async def settled(self, config: GibbsConfig) -> list[str]:
        """The ids of the latest mail that has had time to be corrected, the oldest first."""
        size, age = await self.stored.bytes_and_age()
        kept_for = age if size >= NEARLY_FULL * self._config.excerpts_max_size else self._config.days * DAY
        # On a busy site, mail would otherwise leave the pool before it had settled.
        before = time.time() - min(config.settle_time, kept_for / 2)
        return (await self.stored.latest(config.pool_size, before))[::-1]

    async def measure_drift(self) -> Drift | None:
        """Today's mail is that of the last 24 hours, but at most the newer half, so that a new site has a figure."""
        drift = None
        if await self.stored.size() >= 2 * DRIFT_SAMPLES.start:
            arrivals = await self.stored.arrivals()
            ids, yesterday = sorted(arrivals, key=arrivals.__getitem__), time.time() - DAY
            first_of_today = max(sum(arrival < yesterday for arrival in arrivals.values()), len(ids) // 2)
            # Ids are hashes, so the lowest are a random sample.
            usual = await self.messages(sorted(ids[:first_of_today])[: DRIFT_SAMPLES.stop])
            today = await self.messages(sorted(ids[first_of_today:])[: DRIFT_SAMPLES.stop])
            if min(len(usual), len(today)) >= DRIFT_SAMPLES.start:
                drift = Drift(kl_divergence(_word_counts(today), _word_counts(usual)), len(today))
        await self.stored.set_drift(drift)
        return drift

    async def messages(self, ids: Sequence[str]) -> Sequence[Message]:
        """Those that are still in the pool."""
        packed = await self.stored.packed_excerpts(ids)
        return Mapped(lambda id: Message(id, unpack_excerpt(packed[id])), list(packed))


def _word_counts(messages: Sequence[Message]) -> NDArray[np.intp]:
    slots = [TokenSet(each.excerpt, frozenset(DRIFT_FIELDS)).slots(DRIFT_FIELDS, DRIFT_BITS)[0] for each in messages]
    return np.bincount(np.concatenate(slots), minlength=1 << DRIFT_BITS) + 1
