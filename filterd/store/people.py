"""Each person's own filter: its entries, and a compact copy of them that workers follow.

Every change has a number, which a writer checks, so of two that meet one tries again.
"""

import secrets
from collections.abc import AsyncIterator, Mapping
from typing import NamedTuple

import msgspec

from filterd.model.personal import Row, pack_rows
from filterd.store import keys
from filterd.store.connection import Command, Store, fields

PEOPLE_A_READ = 200


class PersonalEntry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One thing that a person's filter knows, and who said so. For mail that they sent, the three names are empty."""

    row: Row
    author: str
    time: float
    id: str = ""
    sender: str = ""
    list_id: str = ""


class Person(NamedTuple):
    """`entries` are in the order of time."""

    name: str
    entries: list[PersonalEntry]


class SavedPeople(msgspec.Struct, frozen=True):
    """For a backup. `people` are packed, by digest."""

    key: bytes
    people: dict[str, bytes]


class Version(NamedTuple):
    """`key` is empty until the first entry is made."""

    key: bytes
    change: int


decode_person = msgspec.msgpack.Decoder(Person).decode


class PeopleStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def version(self) -> Version:
        key, change = await self._store.call(("HMGET", keys.PEOPLE, "key", "change"))
        return Version(key or b"", int(change or 0))

    async def version_with_key(self) -> Version:
        while not (version := await self.version()).key:
            has_none = ("HGET", keys.PEOPLE, "key"), [""]
            await self._store.transact([has_none], ("HSET", keys.PEOPLE, "key", secrets.token_bytes(32)))
        return version

    async def rows_since(self, change: int) -> AsyncIterator[dict[str, bytes]]:
        """By digest, a few people at a time. They are empty for someone who has no entries left."""
        while flat := await self._store.call(
            ("ZRANGEBYSCORE", keys.PEOPLE_CHANGES, f"({change}", "+inf", "WITHSCORES", "LIMIT", 0, PEOPLE_A_READ)
        ):
            digests, change = fields(flat), int(flat[-1])
            yield dict.fromkeys(digests, b"") | await self._store.read_fields(keys.PEOPLE_ROWS, digests)

    async def person(self, digest: str) -> Person | None:
        packed = await self._store.call(("HGET", keys.PEOPLE_ENTRIES, digest))
        return decode_person(packed) if packed else None

    async def everyone(self) -> AsyncIterator[Person]:
        async for piece in self._store.scan(keys.PEOPLE_ENTRIES):
            for packed in piece.values():
                yield decode_person(packed)

    async def put(self, read_at: Version, people: Mapping[str, Person]) -> bool:
        """False if anything has changed since the version that they were read at."""
        commands: list[Command] = []
        for change, (digest, person) in enumerate(people.items(), read_at.change + 1):
            # A full Redis lets a script go on if its first write adds nothing, so that erasing still works.
            commands += ("HDEL", keys.PEOPLE_ENTRIES, digest), ("HDEL", keys.PEOPLE_ROWS, digest)
            if person.entries:
                commands.append(("HSET", keys.PEOPLE_ENTRIES, digest, msgspec.msgpack.encode(person)))
                commands.append(("HSET", keys.PEOPLE_ROWS, digest, pack_rows(each.row for each in person.entries)))
            commands += ("ZADD", keys.PEOPLE_CHANGES, change, digest), ("HSET", keys.PEOPLE, "change", change)
        unchanged = ("HMGET", keys.PEOPLE, "key", "change"), [read_at.key, read_at.change or ""]
        is_done = await self._store.transact([unchanged], *commands) is not None
        await self._store.call_all([], durable=True)
        return is_done

    async def save(self) -> SavedPeople:
        return SavedPeople((await self.version()).key, await self._store.read_hash(keys.PEOPLE_ENTRIES, bytes))

    async def replace_key(self, key: bytes) -> None:
        """Drops every person. It counts as a change, and the digests stay listed, so that workers drop them too."""
        change = (await self.version()).change
        digests = await self._store.read_hash(keys.PEOPLE_ROWS, bool)
        listed = [("ZADD", keys.PEOPLE_CHANGES, change + 1 + at, digest) for at, digest in enumerate(digests)]
        await self._store.transact(
            (),
            ("UNLINK", keys.PEOPLE_ENTRIES, keys.PEOPLE_ROWS),
            *listed,
            ("HSET", keys.PEOPLE, "key", key, "change", change + 1 + len(listed)),
        )
