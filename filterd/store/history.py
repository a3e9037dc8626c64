"""The history: each message's first verdicts and envelopes, its excerpt for a while, and the tallies of both."""

import math
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Literal, NamedTuple

import msgspec

from filterd.amounts import DAY, HOUR
from filterd.config.schema import HistoryConfig
from filterd.mail.message import Envelope, Excerpt, Message
from filterd.sequences import batches
from filterd.store import keys
from filterd.store.connection import SCAN_STEP, Store, fields, script
from filterd.store.ledger import Ledger
from filterd.store.packing import pack_excerpt, unpack_excerpt

FOREVER = 1 << 40
LEAST_CHANCE = 2**-20  # As in lua/common.lua.
LIKELIEST_KEPT = 5
THREAD_DAYS, THREAD_BYTES = 90, 32 << 20

Term = Literal["queue_id", "sender", "recipient"]
_ADDRESS = re.compile(r"""(?<![^\s<>"(),;:])[^\s<>"(),;:@]++@[^\s<>"(),;:@]++""")


class PastVerdict(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """`likeliest` has the highest probabilities, the highest first. `others` is the mean of the rest."""

    label: str
    likeliest: dict[str, float]
    others: float
    reason: str | None = None
    rules: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, label: str, probabilities: Mapping[str, float], reason: str | None, rules: tuple[str, ...]
    ) -> "PastVerdict":
        ranked = sorted(probabilities.items(), key=itemgetter(1), reverse=True)
        rest = [probability for _, probability in ranked[LIKELIEST_KEPT:]]
        return cls(label, dict(ranked[:LIKELIEST_KEPT]), sum(rest) / max(len(rest), 1), reason, rules)

    def surprise(self, truth: str) -> float:
        """In bits."""
        return -math.log2(max(self.likeliest.get(truth, self.others), LEAST_CHANCE))


class Tally(NamedTuple):
    """For each first verdict and label that a person gave: the messages, their summed cross entropy in bits, and
    those on which each rule fired."""

    messages: Counter[tuple[str, str | None]]
    loss: dict[tuple[str, str | None], float]
    rules: dict[str, Counter[tuple[str, str | None]]]


class _FirstVerdicts(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    time: float
    author: str
    delivered_score: float | None = None
    verdicts: Mapping[str, PastVerdict]


class PastMessage(msgspec.Struct, frozen=True):
    """`author` is the address in `From`.

    `delivered_score` is the spam model's raw score, if that decided where the first arrival was delivered.
    """

    id: str
    time: float
    author: str
    verdicts: Mapping[str, PastVerdict]
    envelopes: list[Envelope]
    delivered_score: float | None = None


class ThreadLabel(NamedTuple):
    label: str
    is_taught: bool


class Record(NamedTuple):
    """One arrival of a message, ready to be written. A part that is empty is left out."""

    id: str
    time: float
    verdicts: bytes = b""
    envelope: bytes = b""
    excerpt: bytes = b""
    thread_keys: str = ""


class History:
    def __init__(self, store: Store, config: HistoryConfig) -> None:
        self._store = store
        self._config = config

    def record(
        self,
        id: str,
        excerpt: Excerpt | None,
        verdicts: Mapping[str, PastVerdict],
        envelope: Envelope,
        thread_keys: Sequence[str],
        arrived: float | None = None,
        delivered_score: float | None = None,
    ) -> Record:
        now = arrived or time.time()
        packed = pack_excerpt(excerpt) if excerpt is not None and self._config.excerpts_max_size else b""
        author = from_address(excerpt) if excerpt else ""
        first = _FirstVerdicts(time=now, author=author, delivered_score=delivered_score, verdicts=verdicts)
        return Record(id, now, msgspec.json.encode(first), msgspec.json.encode(envelope), packed, " ".join(thread_keys))

    def pool_record(self, message: Message) -> Record:
        return Record(message.id, time.time(), excerpt=pack_excerpt(message.excerpt))

    def thread_record(self, id: str, thread_keys: Sequence[str]) -> Record:
        return Record(id, time.time(), thread_keys=" ".join(thread_keys))

    async def write(self, records: Sequence[Record]) -> None:
        """Also drops what is past the bounds, so a call with no records is of use."""
        bounds = self._oldest(), int(self._config.max_size), int(self._config.excerpts_max_size)
        thread_bounds = time.time() - THREAD_DAYS * DAY, THREAD_BYTES
        values = [value for record in records for value in record]
        await self._store.call(script("history/record", *bounds, *thread_bounds, self._config.audit_size, *values))

    async def erase(self, ids: Iterable[str]) -> None:
        for some in batches(ids, SCAN_STEP):
            await self._store.call(script("history/erase", *some))

    async def known(self, ids: Iterable[str]) -> int:
        """How many of those messages have a verdict or an excerpt here."""
        hashes = keys.HISTORY, keys.RECENT_EXCERPTS
        found = await self._store.call_all([("HEXISTS", key, id) for id in ids for key in hashes])
        return sum(map(any, batches(found, len(hashes))))

    async def thread_labels(
        self, id: str, thread_keys: Sequence[str], classifiers: Sequence[str]
    ) -> dict[str, ThreadLabel]:
        """The label that a message's thread has, for each classifier that has given it one."""
        labels = await self._store.call(script("history/thread", id, " ".join(thread_keys), *classifiers))
        return {
            name: ThreadLabel(label.decode(), bool(is_taught))
            for name, (label, is_taught) in zip(classifiers, labels, strict=False)
            if label
        }

    async def latest_ids(self, limit: int, skip: int = 0) -> list[str]:
        return [id.decode() for id in await self._store.call(("ZREVRANGE", keys.HISTORY_ORDER, skip, skip + limit - 1))]

    async def ids_with(self, kind: Term, text: str, limit: int) -> list[str]:
        """The latest first. Letter case makes no difference."""
        start = b"[%b%b\1" % (kind[:1].encode(), text.encode(errors="replace").lower())
        members = await self._store.call(
            ("ZREVRANGEBYLEX", keys.HISTORY_INDEX, start + b"\xff", start, "LIMIT", 0, limit)
        )
        return [member[-32:].decode() for member in members]

    async def find_all(self, ids: Sequence[str]) -> list[PastMessage]:
        found = []
        for some in batches(ids, SCAN_STEP):
            entries = await self._store.call(("HMGET", keys.HISTORY, *some))
            found += [_past_message(id, entry) for id, entry in zip(some, entries, strict=True) if entry]
        return found

    async def find(self, id: str) -> PastMessage | None:
        return next(iter(await self.find_all([id])), None)

    async def excerpt(self, id: str) -> Excerpt | None:
        packed = await self._store.call(("HGET", keys.RECENT_EXCERPTS, id))
        return unpack_excerpt(packed) if packed else None

    async def tally(self, classifier: str) -> Tally:
        return (await self.tallies(classifier, FOREVER)).get(0) or _empty_tally()

    async def tallies(self, classifier: str, seconds: int) -> dict[int, Tally]:
        """By the start of each period that had mail."""
        hours = range(int(self._oldest()) // HOUR, int(time.time()) // HOUR + 1)
        key, renamed = keys.ClassifierKeys(classifier).tally, await Ledger(self._store, classifier).renamed()
        periods: dict[int, Tally] = defaultdict(_empty_tally)
        for some in batches(hours, 24):  # With many labels a week is too much to decode while mail waits.
            for hour, flat in zip(some, await self._store.call_all([("HGETALL", key(h)) for h in some]), strict=True):
                if flat:
                    _add_hour(periods[hour * HOUR // seconds * seconds], fields(flat), renamed)
        return dict(periods)

    def _oldest(self) -> float:
        return time.time() - self._config.days * DAY


def from_address(excerpt: Excerpt) -> str:
    addresses: list[str] = _ADDRESS.findall(excerpt.header("from")[-400:])
    return addresses[-1] if addresses else ""


def _empty_tally() -> Tally:
    return Tally(Counter(), defaultdict(float), defaultdict(Counter))


def _add_hour(tally: Tally, hour: Mapping[str, bytes], renamed: Mapping[str, str]) -> None:
    for field, number in hour.items():
        verdict, label, *kind = field.split(" ")
        pair = renamed.get(verdict, verdict), label or None
        if kind == ["loss"]:
            tally.loss[pair] += int(number) / 1000
        else:
            (tally.rules[kind[1]] if kind else tally.messages)[pair] += int(number)


def _past_message(id: str, entry: bytes) -> PastMessage:
    first_line, *others = entry.split(b"\n")
    first = msgspec.json.decode(first_line, type=_FirstVerdicts)
    envelopes = [msgspec.json.decode(line, type=Envelope) for line in others]
    return PastMessage(id, first.time, first.author, first.verdicts, envelopes, first.delivered_score)
