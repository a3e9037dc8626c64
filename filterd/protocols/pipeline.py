"""What is done with each message, whatever the door: take reports, classify, reject or tag, route, and record.

Spam that is rejected, and a report that cannot be learned now, raise RejectedError, already counted and logged.
"""

import logging
import re
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import NoReturn
from urllib.parse import quote

from filterd.background import work_on
from filterd.config.values import SPAM
from filterd.engine import ROUTED_HEADER, Classification, Engine, Move, plan_moves, was_routed
from filterd.errors import FilterdError
from filterd.feedback.reports import report_labels, teach_report
from filterd.feedback.sent_mail import teach_later
from filterd.mail.header_block import has_headers, message_start
from filterd.mail.message import Envelope
from filterd.mail.stamp import Spliced, splice
from filterd.mail.subject import splice_and_tag
from filterd.names import MAX_AUTHOR
from filterd.protocols.headers import verdict_headers

log = logging.getLogger("filterd")


class RejectedError(Exception):
    """The message stays with its sender, who gets this SMTP reply."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(code, text)
        self.code = code
        self.text = text


@dataclass(slots=True)
class FilteredMessage:
    """What the pipeline has decided. The door applies it, and then calls `finish` exactly once.

    It takes out the verdict headers that the message came with, and applies `headers`, `subject_tag` and `moves`.
    """

    pipeline: "Pipeline"
    envelope: Envelope
    started: float = field(default_factory=time.perf_counter)
    result: Classification | None = None
    headers: list[tuple[str, str]] = field(default_factory=list)
    subject_tag: str = ""
    moves: dict[int, Move] = field(default_factory=dict)
    log_fields: str = ""
    sent_mail: bytes = b""
    stamped: Spliced = field(default_factory=lambda: Spliced(b""))

    def applied_to(self, raw: bytes) -> Spliced:
        if self.subject_tag:
            return splice_and_tag(raw, self.headers, self.subject_tag)
        if not self.headers and not has_headers(raw, message_start(raw), len(raw)):
            return Spliced(raw)
        return splice(raw, self.headers, shadow=self.pipeline.engine.config.shadow)

    def finish(self, outcome: str, undone: Collection[int] = ()) -> None:
        """Records, counts and logs the message. `undone` holds the places of recipients whose moves failed."""
        engine, door = self.pipeline.engine, self.pipeline.door
        seconds, is_delivered = time.perf_counter() - self.started, outcome in ("delivered", "answered")
        if self.result:
            engine.recorder.add(self.result, is_delivered)
        engine.counters.add(("messages", door, outcome))
        engine.counters.observe("message", seconds)
        fields = self.log_fields
        for name, places in ("routed", self.moves.keys() - undone), ("fell_back", undone):
            fields += f" {name}={_causes(self.moves[place] for place in places)}" if places else ""
        log_message(door, self.result, self.envelope, outcome, seconds, fields)
        if self.sent_mail and is_delivered:
            teach_later(engine, self.sent_mail, self.pipeline.author_of(self.envelope))

    def reject(self, code: int, text: str) -> NoReturn:
        self.finish("refused" if code >= 500 else "deferred")
        raise RejectedError(code, text)


@dataclass(frozen=True)
class Pipeline:
    """One door's way through the filter. `door` is only a name for the log and the metrics.

    `may_reject` says whether spam with that envelope is refused. `is_authenticated` means that all of the door's mail
    is from users who have logged in.
    """

    engine: Engine
    door: str
    may_reject: Callable[[Envelope], bool] = lambda _: False
    is_authenticated: bool = False

    async def decide(self, raw: bytes, envelope: Envelope) -> FilteredMessage:
        message = FilteredMessage(self, envelope)
        author = self.author_of(envelope)
        if not author or await self._take_from_user(message, raw, author):
            await self._classify(message, raw)
        # Mail is routed only once, so that it cannot loop. Stamping takes out the old header, so it is written again.
        if self.engine.config.has_actions and await work_on(raw, was_routed):
            message.moves = {}
            message.headers.append((ROUTED_HEADER, "earlier"))
        elif message.moves:
            message.headers.append((ROUTED_HEADER, _causes(message.moves.values())))
        return message

    async def stamp(self, raw: bytes, envelope: Envelope) -> FilteredMessage:
        """For a door that hands on the message itself, which it finds in `stamped`."""
        message = await self.decide(raw, envelope)
        message.stamped = await work_on(raw, message.applied_to)
        return message

    def author_of(self, envelope: Envelope) -> str:
        """Who logged in to send the message, or else empty. A sender is one author, whatever `+extension` it bears."""
        if not self.is_authenticated:
            return envelope.user[:MAX_AUTHOR]
        return re.sub(r"\+[^@]*(?=@)", "", envelope.sender[:MAX_AUTHOR].lower()) or "<>"

    async def _take_from_user(self, message: FilteredMessage, raw: bytes, author: str) -> bool:
        """Learns from a report, or notes sent mail. Returns whether the message is to be classified too."""
        policy = self.engine.config.authenticated
        message.log_fields = " authenticated=yes"
        labels = report_labels(policy, message.envelope)
        if reported := set(filter(None, labels)):
            try:
                message.log_fields += f" taught={await teach_report(self.engine, raw, reported, author)}"
            except (FilterdError, TimeoutError) as cause:
                log.warning("a report has to wait: %s", str(cause) or "the store is too slow")
                message.reject(451, "4.3.0 The report cannot be learned now, try again later")
        elif policy.teach_ham:
            message.sent_mail = raw
        # Adding a report address to the recipients must not get a user's spam past the filter.
        return policy.filter and not (reported and all(labels))

    async def _classify(self, message: FilteredMessage, raw: bytes) -> None:
        config, envelope = self.engine.config, message.envelope
        message.result = result = await self.engine.scan(raw, envelope, record=False)
        verdicts = result.verdicts
        if verdicts[SPAM].label == SPAM and not config.shadow:
            if self.may_reject(envelope):
                message.reject(550, f"5.7.1 This message looks like spam (id {result.id})")
            message.subject_tag = config.classifiers.spam.subject_tag
            message.sent_mail = b""
        message.headers = verdict_headers(result.id, verdicts, config)
        message.moves = plan_moves(config, verdicts, envelope)


def _causes(moves: Iterable[Move]) -> str:
    return ";".join(sorted({move.cause for move in moves}))


def log_message(
    door: str, result: Classification | None, envelope: Envelope, outcome: str, seconds: float, fields: str = ""
) -> None:
    id, verdicts = (result.id, result.verdicts) if result else ("-", {})
    fields = "".join(f" {name}={verdict.label}" for name, verdict in verdicts.items()) + fields
    queue_id = quote(envelope.queue_id[:64], errors="replace") or "-"
    log.info("id=%s queue_id=%s%s door=%s outcome=%s ms=%.1f", id, queue_id, fields, door, outcome, seconds * 1e3)
