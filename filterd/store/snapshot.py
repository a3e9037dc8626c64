"""Reads all that was taught, as it stood at one instant. It writes nothing, so it works on a store that is full."""

import time
from collections.abc import AsyncIterator, Collection

import msgspec

from filterd.sequences import batches
from filterd.store import keys
from filterd.store.backup_file import Manifest, SavedClassifier, SavedLesson
from filterd.store.connection import SCAN_STEP, Command, Store, fields
from filterd.store.counts import Generation
from filterd.store.credentials import StoredToken
from filterd.store.ledger import decode_lesson
from filterd.store.packing import unpack_increment
from filterd.store.passes import PassReport


async def snapshot(store: Store, classifiers: Collection[str]) -> AsyncIterator[Manifest | SavedLesson]:
    """Excerpts never change, so they are read afterwards in batches. A lesson forgotten by then is left out."""
    reads = {name: _reads(keys.ClassifierKeys(name)) for name in classifiers}
    tokens, *replies = await store.read_together(
        ("HGETALL", keys.TOKENS), *(read for each in reads.values() for read in each)
    )
    saved, ledgers = {}, {}
    for name, (generation, renamed, report, layer, *ledger) in zip(reads, batches(replies, 6), strict=True):
        if generation:
            ledgers[name] = ledger
            saved[name] = SavedClassifier(
                msgspec.json.decode(generation, type=Generation),
                {old: new.decode() for old, new in fields(renamed).items()},
                msgspec.json.decode(report, type=PassReport) if report else None,
                layer or b"",
            )
    named = {name: msgspec.json.decode(token, type=StoredToken) for name, token in fields(tokens).items()}
    yield Manifest(time.time(), named, saved)
    for name, ledger in ledgers.items():
        lessons, increments = map(fields, ledger)
        for ids in batches(lessons, SCAN_STEP):
            for id, excerpt in (await store.read_fields(keys.ClassifierKeys(name).excerpts, ids)).items():
                increment = unpack_increment(increments[id]) if id in increments else None
                yield SavedLesson(name, id, decode_lesson(lessons[id]), excerpt, increment)


def _reads(key: keys.ClassifierKeys) -> list[Command]:
    return [
        ("HGET", key.head, "generation"),
        ("HGETALL", key.renamed),
        ("HGET", key.last_pass, "report"),
        ("GET", key.layer),
        ("HGETALL", key.lessons),
        ("HGETALL", key.increments),
    ]
