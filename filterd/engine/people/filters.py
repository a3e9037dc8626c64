"""Every person's own filter: this process's copy, which scoring reads without Redis, and the changes to it.

When a change returns, it is in Redis and in this copy. Otherwise it raises a FilterdError.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from functools import partial

from filterd.config.schema import Config
from filterd.config.values import SPAM
from filterd.engine.people.entries import EntryMaker, with_report, with_sent
from filterd.engine.scoring.classifier import Classifier, recipe_for, sample_of
from filterd.errors import FrozenError
from filterd.mail.message import Message
from filterd.mail.reports import SentMail
from filterd.model.bayes import Sample
from filterd.model.personal import Preference, preference
from filterd.names import SPAMD_AUTHORS
from filterd.sequences import batches
from filterd.store.connection import Store
from filterd.store.ledger import Lesson, read_freeze
from filterd.store.people import PeopleStore, Person, PersonalEntry, SavedPeople, decode_person

PEOPLE_A_WRITE = 50
NO_KEY = bytes(32)  # Until the first entry is made, there is no digest to find.

Entries = list[PersonalEntry]
Change = Callable[[EntryMaker, Entries], Entries]


class PersonalFilters:
    def __init__(self, store: Store, config: Config) -> None:
        self._store, self._stored = store, PeopleStore(store)
        self._config, self._recipe = config, recipe_for(config.classifiers.spam)
        self._maker, self._change = EntryMaker(NO_KEY, ""), 0
        self._rows: dict[str, bytes] = {}
        self._syncing, self._writing = asyncio.Lock(), asyncio.Lock()

    def names(self, name: str) -> list[str]:
        """Those under which a recipient's or an author's entries may stand. Every other method takes any of them."""
        return self._config.people.names(name.removeprefix(SPAMD_AUTHORS)) if name else []

    def preferences(self, message: Message, sample: Sample, people: Sequence[Sequence[str]]) -> list[Preference | None]:
        """For each person, who is given by `names`."""
        if not self._rows:
            return [None] * len(people)
        digest = self._maker.person_digest
        rows = [b"".join([self._rows.get(digest(name), b"") for name in names]) for names in people]
        traits = self._maker.traits(message, sample) if any(rows) else None
        return [preference(own, traits) if own and traits else None for own in rows]

    async def sync(self) -> None:
        async with self._syncing:
            key, change = await self._stored.version()
            key = key or NO_KEY
            is_afresh = key != self._maker.key or change < self._change  # After a restore, or a failover.
            if not is_afresh and change == self._change:
                return
            rows = {} if is_afresh else self._rows
            async for changed in self._stored.rows_since(0 if is_afresh else self._change):
                rows |= changed
            self._maker, self._change, self._rows = EntryMaker(key, self._config.authserv_id), change, rows

    async def entries(self, name: str) -> tuple[EntryMaker, Entries]:
        """All of one person's, and what made their digests. It writes nothing."""
        maker = EntryMaker((await self._stored.version()).key or NO_KEY, self._config.authserv_id)
        return maker, [entry async for person in self._read([name]) for entry in person.entries]

    async def add_reports(self, reports: Iterable[tuple[Lesson, Message]], site: Classifier) -> None:
        """They must be in the order of time."""
        by_person = defaultdict(list)
        for lesson, message in reports:
            by_person[await self.home(lesson.author)].append((lesson, message))

        def add(own: Sequence[tuple[Lesson, Message]]) -> Change:
            def change(maker: EntryMaker, entries: Entries) -> Entries:
                for lesson, message in own:
                    sample = sample_of(message.excerpt, self._recipe)
                    entry = maker.report(message, sample, lesson.label == SPAM, lesson.author, lesson.time, site)
                    entries = with_report(entries, entry)
                return entries

            return change

        await self.change({person: add(own) for person, own in by_person.items()})

    async def add_sent(self, sent: SentMail, recipients: Sequence[str], author: str) -> None:
        if await read_freeze(self._store):
            raise FrozenError

        def change(maker: EntryMaker, entries: Entries) -> Entries:
            return with_sent(
                entries, maker.sent(sent.message.excerpt, recipients, sent.is_forward, author, time.time())
            )

        await self.change({await self.home(author): change})

    async def remove(
        self, is_taken: Callable[[str, PersonalEntry], bool], people: Iterable[str] | None = None, dry_run: bool = False
    ) -> int:
        """From some people's filters, or else from everyone's. `is_taken` is asked with each entry and its owner.

        Returns the number of entries.
        """

        def kept(owner: str, _: object, entries: Entries) -> Entries:
            return [each for each in entries if not is_taken(owner, each)]

        taken = {}
        async for name, entries in self._stored.everyone() if people is None else self._read(people):
            taken[name] = len(entries) - len(kept(name, None, entries))
        if not dry_run:
            await self.change({name: partial(kept, name) for name in taken if taken[name]})
        return sum(taken.values())

    async def restore(self, saved: SavedPeople | None) -> None:
        await self._stored.replace_key(saved.key if saved else b"")
        for some in batches(map(decode_person, saved.people.values()) if saved else (), PEOPLE_A_WRITE):
            await self.change({person.name: _replace_with(person.entries) for person in some})

    def person(self, name: str) -> str:
        return self._config.people.person(name.removeprefix(SPAMD_AUTHORS))

    async def home(self, name: str) -> str:
        """The name under which new entries go: the login once it has any, so that all stay in the order of time."""
        login = self.names(name)[-1]
        return login if login in [each.name async for each in self._read([login])] else self.person(name)

    async def change(self, changes: Mapping[str, Change]) -> None:
        """Applies a function to the entries under each name. It may be called again, if another writer came first."""
        for names in batches(changes, PEOPLE_A_WRITE):
            async with self._writing:  # Or this process's own writers would keep making each other try again.
                while not await self._try_change({name: changes[name] for name in names}):
                    pass
        if changes:
            await self.sync()

    async def _read(self, people: Iterable[str]) -> AsyncIterator[Person]:
        maker = EntryMaker((await self._stored.version()).key or NO_KEY, "")
        for name in dict.fromkeys(name for each in people for name in self.names(each)):
            if person := await self._stored.person(maker.person_digest(name)):
                yield person

    async def _try_change(self, changes: Mapping[str, Change]) -> bool:
        version = await self._stored.version_with_key()
        maker, changed = EntryMaker(version.key, self._config.authserv_id), {}
        for name, change in changes.items():
            before = await self._stored.person(maker.person_digest(name)) or Person(name, [])
            if (entries := change(maker, before.entries)) != before.entries:
                changed[maker.person_digest(name)] = Person(name, entries)
        return await self._stored.put(version, changed)


def _replace_with(entries: Entries) -> Change:
    return lambda *_: entries
