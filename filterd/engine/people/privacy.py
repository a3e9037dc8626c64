"""Whose mail may be shown. Private mail is shown only to an admin, after a step that is recorded.

Mail is private if a copy of it went to an inbox, nobody handed it over, and no router's `recipients` lists it. Where
the history no longer says, it is private too.
"""

import logging
import time
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from filterd.amounts import HOUR
from filterd.config.schema import ClassifierConfig, Config, LabelsConfig
from filterd.config.values import SPAM
from filterd.engine.learning.precedence import chain
from filterd.engine.scoring.routing import lists_recipient
from filterd.mail.message import Excerpt, Message
from filterd.mail.urls import without_queries
from filterd.sequences import batches
from filterd.store.connection import SCAN_STEP, Store
from filterd.store.history import Arrival, History, PastMessage
from filterd.store.ledger import Ledger, Lesson
from filterd.store.reveals import Reveal, Reveals

OPEN_FOR = HOUR

log = logging.getLogger("filterd")


class Privacy:
    def __init__(self, store: Store, config: Config) -> None:
        self.reveals = Reveals(store)
        self._store, self._config = store, config

    async def private_ids(self, ids: Sequence[str], is_blind: bool = False) -> set[str]:
        """For a blind audit, mail in Junk is private too, or its being shown would give its verdict away."""
        classifiers, shown = self._config.classifiers.by_name(), set()
        for past in await History(self._store, self._config.history).find_all(ids):
            is_desks = any(lists_recipient(each, arrival) for each in classifiers.values() for arrival in past.arrivals)
            if is_desks or (not is_blind and all(self._went_to_junk(past, each) for each in past.arrivals)):
                shown.add(past.id)
        for name, config in classifiers.items():
            for some in batches(set(ids) - shown, SCAN_STEP):
                for id, entry in zip(some, await Ledger(self._store, name).entries(some), strict=True):
                    if entry and any(_was_handed_over(lesson, config) for lesson in chain(entry.lesson)):
                        shown.add(id)
        return set(ids) - shown

    async def marked(self, messages: Iterable[Message], is_blind: bool = False) -> list[Message]:
        """Stored messages, as they may be shown or taught."""
        stored = list(messages)
        private = await self.private_ids([each.id for each in stored], is_blind)
        return [Message(each.id, _without_queries(each.excerpt), each.id in private) for each in stored]

    async def reveal(self, author: str, what: str) -> None:
        """Call it for an admin alone, and before anything is shown."""
        await self.reveals.add(Reveal(time.time(), author, what))
        log.info("revealed=%s author=%r", what, author)

    async def revealed(self, message: Message, author: str) -> Message:
        """For showing, and not for teaching, which would count as handing it over."""
        if message.is_private:
            await self.reveal(author, message.id)
        return replace(message, is_private=False)

    async def open_to(self, author: str) -> set[str]:
        """What that admin has revealed lately, and may go on seeing."""
        return {each.what for each in await self.reveals.since(time.time() - OPEN_FOR) if each.author == author}

    def _went_to_junk(self, past: PastMessage, arrival: Arrival) -> bool:
        if not arrival.copies:  # Format 1 has the first arrival's verdict alone.
            return len(past.arrivals) == 1 and past.verdicts[SPAM].label == SPAM and not self._config.shadow
        return not arrival.is_shadow and all(copy.labels[SPAM] == SPAM for copy in arrival.copies)


def _was_handed_over(lesson: Lesson, config: ClassifierConfig) -> bool:
    if lesson.is_private is not None:
        return not lesson.is_private
    # Format 1 does not say, and its other lessons may be of somebody's sent mail, or an audit of their inbox.
    return bool(config.recipients) if isinstance(config, LabelsConfig) else lesson.label == SPAM


def _without_queries(excerpt: Excerpt) -> Excerpt:
    """Format 1 stored links whole."""
    headers = tuple((name, without_queries(value)) for name, value in excerpt.headers)
    texts = {name: without_queries(getattr(excerpt, name)) for name in ("text", "new_text", "quoted")}
    return replace(excerpt, headers=headers, urls=tuple(dict.fromkeys(map(without_queries, excerpt.urls))), **texts)
