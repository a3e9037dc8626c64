"""Turns messages into what a person's filter knows of them, and keeps its entries within their bounds."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from blake3 import blake3
from msgspec.structs import replace

from filterd.config.canonical import mailbox
from filterd.engine.scoring.classifier import Classifier
from filterd.engine.scoring.routing import MESSAGE_ID
from filterd.features.presets import PRESETS
from filterd.mail.message import Envelope, Excerpt, Message
from filterd.mail.senders import claimed_senders, proven_sender, with_domains
from filterd.model.bayes import Sample, chosen_slots
from filterd.model.personal import Kind, Row, Traits, fingerprint
from filterd.store.people import PersonalEntry

# For one person. Past a bound the oldest leave, but never the senders that an admin has listed.
MAX_ENTRIES = {Kind.REPORT: 500, Kind.MESSAGE: 100, Kind.CORRESPONDENT: 1000, Kind.SENT: 200}
MAX_LISTED = 1000
MAX_RECIPIENTS = 100
MAX_DOMAIN_LABELS = 6

_IS_CONTENT = np.isin(PRESETS["spam"].fields, ("subject", "bigram"))
_LIST_ID = re.compile(r"<([^<>]{1,255})>")  # RFC 2919 section 3
# Most From headers are `Name <address>` or `address (Name)`, with an address that only needs its case lowered.
_PLAIN = r"[A-Za-z0-9_.=-]++@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)*+"
_PLAIN_FROM = re.compile(rf'(?:"[^"\\]*+" ?|[^"<>@,;()\\]*+)<({_PLAIN})>|({_PLAIN})(?: \([^()\\]*+\))?')


class EntryMaker:
    """`key` makes the digests, so that nobody without it can test an address against them, or craft a collision."""

    def __init__(self, key: bytes, authserv_id: str) -> None:
        self.key = key
        self._authserv_id = authserv_id

    def person_digest(self, name: str) -> str:
        return blake3(name.encode(errors="replace"), key=self.key).hexdigest(16)

    def digest(self, text: str) -> int:
        return _digest(self.key, text)

    def senders(self, sender: str) -> list[int]:
        return [self.digest(sender), *_domain_digests(self.key, sender.rpartition("@")[2])] if sender else []

    def traits(self, message: Message, sample: Sample) -> Traits:
        excerpt, sender = message.excerpt, _sender(message.excerpt)
        headers = dict(reversed(excerpt.headers))
        parents = MESSAGE_ID.findall(f"{headers.get('references', '')} {headers.get('in-reply-to', '')}")
        proof: list[bool] = []

        def is_proven() -> bool:  # Setting up functools.cache would cost more than most of these digests.
            if not proof:
                proof.append(bool(self._authserv_id and proven_sender(excerpt, self._authserv_id, accepts_dkim=True)))
            return proof[0]

        return Traits(
            senders=self.senders(sender),
            is_proven=is_proven,
            list=self.digest(_list_id(headers["list-id"])) if "list-id" in headers else 0,
            id=self.digest(message.id),
            fingerprint=fingerprint(chosen_slots(sample, _IS_CONTENT)),
            parents=[self.digest(id) for id in {*parents[:1], *parents[-4:]}],
            is_from_list=f"<mailto:{sender}>" in headers.get("list-post", "").lower(),
        )

    def report(
        self, message: Message, sample: Sample, is_spam: bool, author: str, time: float, site: Classifier | None = None
    ) -> PersonalEntry:
        """It says nothing of its list if the `site` takes it for a spam that merely came that way."""
        excerpt = message.excerpt
        traits, sender, list_id = self.traits(message, sample), _sender(excerpt), _list_id(excerpt.header("list-id"))
        if is_spam and list_id and site and site.is_stray_spam(excerpt):
            list_id = ""
        row = Row(
            Kind.REPORT,
            is_spam,
            traits.is_proven(),
            self.digest(sender),
            self.digest(list_id),
            traits.id,
            traits.fingerprint,
        )
        shown = "" if is_spam and traits.is_from_list else sender
        return PersonalEntry(row, author, time, message.id, shown, list_id)

    def listed(self, sender: str, is_spam: bool, author: str, time: float) -> PersonalEntry:
        return PersonalEntry(Row(Kind.LISTED, is_spam, True, self.digest(sender)), author, time, sender=sender)

    def sent(
        self, excerpt: Excerpt, recipients: Sequence[str], is_forward: bool, author: str, time: float
    ) -> Iterator[PersonalEntry]:
        """A forward makes no correspondent, since people forward spam to complain of it."""
        for digest in {self.digest(mailbox(each)) for each in recipients[:MAX_RECIPIENTS]}:
            if not is_forward:
                yield PersonalEntry(Row(Kind.CORRESPONDENT, False, True, digest), author, time)
            for id in MESSAGE_ID.findall(excerpt.header("message-id"))[:1]:
                yield PersonalEntry(Row(Kind.SENT, False, True, digest, id=self.digest(id)), author, time)


def with_report(entries: list[PersonalEntry], report: PersonalEntry) -> list[PersonalEntry]:
    """Moving a message back undoes the first move, and then decides no other message."""
    earlier = next((each for each in entries if _is_same_mail(each, report)), None)
    if earlier and earlier.row.is_spam == report.row.is_spam:
        return entries
    if earlier and earlier.row.kind == Kind.REPORT:
        report = for_its_message_alone(report)
    return bounded([*(each for each in entries if each is not earlier), report])


def with_sent(entries: list[PersonalEntry], sent: Iterable[PersonalEntry]) -> list[PersonalEntry]:
    """A known correspondent moves to the end, but keeps the first time, by which a rollback goes."""
    known = {each.row: each for each in entries}
    new = {each.row: known.get(each.row, each) for each in sent}
    return bounded([*(each for each in entries if each.row not in new), *new.values()])


def for_its_message_alone(report: PersonalEntry) -> PersonalEntry:
    return replace(report, row=report.row._replace(kind=Kind.MESSAGE))


def bounded(entries: list[PersonalEntry]) -> list[PersonalEntry]:
    kept, counts = [], Counter[Kind]()
    for each in reversed(entries):
        counts[each.row.kind] += 1
        if counts[each.row.kind] <= MAX_ENTRIES.get(each.row.kind, MAX_LISTED):
            kept.append(each)
    return kept[::-1]


def _is_same_mail(entry: PersonalEntry, other: PersonalEntry) -> bool:
    """A forgery can have the id of the message that it copies, but not its proof."""
    return (entry.id, entry.row.is_proven) == (other.id, other.row.is_proven)


def _digest(key: bytes, text: str) -> int:
    return int.from_bytes(blake3(text.encode(errors="replace"), key=key).digest(4)) if text else 0


@lru_cache(1024)
def _domain_digests(key: bytes, domain: str) -> tuple[int, ...]:
    return tuple(_digest(key, name) for name in with_domains(domain)[1:][-MAX_DOMAIN_LABELS:])


def _sender(excerpt: Excerpt) -> str:
    if plain := _PLAIN_FROM.fullmatch(excerpt.header("from")):
        return (plain[1] or plain[2]).lower()
    return next(map(mailbox, claimed_senders(excerpt, Envelope())), "")


def _list_id(header: str) -> str:
    header = header.lower()
    return "".join([header[:255], *_LIST_ID.findall(header)][-1].split())
