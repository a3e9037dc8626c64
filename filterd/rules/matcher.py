"""Which conditions a message meets. Each part of it is read once, and only if a condition asks about that part."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from ipaddress import ip_address

from filterd.config.conditions import Condition, Kind
from filterd.config.spelling import fold, network_bits
from filterd.mail.message import Envelope, Excerpt
from filterd.rules.phrases import Phrases
from filterd.rules.senders import claimed_senders, proven_sender, with_domains


class Matcher:
    def __init__(self, conditions: Iterable[Condition], authserv_id: str) -> None:
        values: dict[Kind, set[str]] = {kind: set() for kind in Kind}
        self._by_header: dict[str, set[Condition]] = defaultdict(set)
        for condition in conditions:
            values[condition.kind].add(condition.value)
            if condition.kind is Kind.HEADER:
                self._by_header[condition.header].add(condition)
        self._kinds = {kind for kind in Kind if values[kind]}
        self._anywhere = Phrases(values[Kind.WORDS])
        self._in_subject = Phrases(values[Kind.SUBJECT])
        self._network_lengths = set(map(len, values[Kind.CLIENT]))
        self._authserv_id = authserv_id

    def met(self, excerpt: Excerpt, envelope: Envelope) -> set[Condition]:
        """It may hold more than was asked about, such as each domain above the sender's."""
        return {
            *self._words(excerpt),
            *self._headers(excerpt),
            *self._senders(excerpt, envelope),
            *self._networks(envelope.client),
        }

    def _words(self, excerpt: Excerpt) -> Iterator[Condition]:
        subject = excerpt.header("subject")
        for phrase in {*self._anywhere.found_in(subject), *self._anywhere.found_in(excerpt.text)}:
            yield Condition(Kind.WORDS, phrase)
        for phrase in self._in_subject.found_in(subject):
            yield Condition(Kind.SUBJECT, phrase)

    def _headers(self, excerpt: Excerpt) -> Iterator[Condition]:
        for name, conditions in self._by_header.items():
            if values := [fold(value) for found, value in excerpt.headers if found == name]:
                text = "\n".join(values)
                yield from (condition for condition in conditions if condition.value in text)

    def _senders(self, excerpt: Excerpt, envelope: Envelope) -> Iterator[Condition]:
        if Kind.SENDER in self._kinds:
            for claimed in claimed_senders(excerpt, envelope):
                yield from (Condition(Kind.SENDER, name) for name in with_domains(claimed))
        if Kind.PROVEN_SENDER in self._kinds and (proven := proven_sender(excerpt, self._authserv_id)):
            yield from (Condition(Kind.PROVEN_SENDER, name) for name in with_domains(proven))

    def _networks(self, client: str) -> list[Condition]:
        if not self._network_lengths:
            return []
        try:
            bits = network_bits(ip_address(client))
        except ValueError:
            return []
        return [Condition(Kind.CLIENT, bits[:length]) for length in self._network_lengths]
