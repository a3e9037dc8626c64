"""A message on its way through: what is to be done with it, whichever door does it, and its record in the log
and the history.

Spam that is rejected, and a report that cannot be learned now, raise TurnedBackError, already counted and logged.
"""

import logging
import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NoReturn
from urllib.parse import quote

from msgspec.structs import replace

from filterd.config.schema import Config
from filterd.config.values import SPAM
from filterd.engine.engine import Classification, Engine, work_on
from filterd.engine.scoring.headers import verdict_headers
from filterd.engine.scoring.recorder import Arrival
from filterd.engine.scoring.routing import ROUTED_HEADER, Move, plan_moves, was_routed
from filterd.errors import FilterdError
from filterd.feedback.reports import report_labels, teach_report
from filterd.feedback.sent_mail import teach_later
from filterd.logs import write_line
from filterd.mail.header_block import has_headers, message_start
from filterd.mail.message import Envelope
from filterd.mail.stamp import Spliced, splice
from filterd.mail.subject import splice_and_tag
from filterd.names import MAX_AUTHOR

NOTHING = Spliced(b"")
NOT_JUDGED = Classification("-", {})

log = logging.getLogger("filterd")


class TurnedBackError(Exception):
    """The message stays with its sender, who gets this SMTP reply."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(code, text)
        self.code = code
        self.text = text


@dataclass(slots=True)
class Pipeline:
    """The door takes out the verdicts that the message came with, and applies `headers`, `subject_tag` and `moves`."""

    engine: Engine
    door: str
    envelope: Envelope
    started: float = field(default_factory=time.perf_counter)
    arrival: Arrival | None = None
    headers: list[tuple[str, str]] = field(default_factory=list)
    subject_tag: str = ""
    moves: dict[int, Move] = field(default_factory=dict)
    remarks: str = ""
    sent_mail: bytes = b""
    stamped: Spliced = NOTHING

    @property
    def judgement(self) -> Classification:
        return self.arrival.judgement if self.arrival else NOT_JUDGED

    def applied_to(self, raw: bytes) -> Spliced:
        if self.subject_tag:
            return splice_and_tag(raw, self.headers, self.subject_tag)
        if not self.headers and not has_headers(raw, message_start(raw), len(raw)):
            return Spliced(raw)
        return splice(raw, self.headers, shadow=self.engine.config.shadow)

    def finish(self, outcome: str, undone: Collection[int] = ()) -> None:
        seconds, went_on = time.perf_counter() - self.started, outcome in ("delivered", "answered")
        if self.arrival:
            self.engine.recorder.add(self.arrival if went_on else replace(self.arrival, delivered_score=None))
        self.engine.counters.add(("messages", self.door, outcome))
        self.engine.counters.observe("message", seconds)
        remarks = self.remarks + self._routing_fields(undone) if self.moves else self.remarks
        log_message(self.door, self.judgement, self.envelope, outcome, seconds, remarks)
        if self.sent_mail and went_on:
            teach_later(self.engine, self.sent_mail, _author(self.door, self.envelope))

    def turn_back(self, code: int, text: str) -> NoReturn:
        self.finish("refused" if code >= 500 else "deferred")
        raise TurnedBackError(code, text)

    def _routing_fields(self, undone: Collection[int]) -> str:
        fields = {"routed": self.moves.keys() - undone, "fell_back": undone}
        return "".join(
            f" {name}={_causes(self.moves[place] for place in places)}" for name, places in fields.items() if places
        )


async def pass_through(engine: Engine, door: str, raw: bytes, envelope: Envelope) -> Pipeline:
    """For a door that hands on the message itself, which it finds in `stamped`."""
    treatment = await examine(engine, door, raw, envelope)
    treatment.stamped = await work_on(raw, treatment.applied_to)
    return treatment


async def examine(engine: Engine, door: str, raw: bytes, envelope: Envelope) -> Pipeline:
    treatment = Pipeline(engine, door, envelope)
    if author := _author(door, envelope):
        await _take_from_user(treatment, raw, author)
    else:
        await _score(treatment, raw)
    # Stamping takes out an old mark, which must outlast every stop on a way back to the desk.
    if engine.config.has_actions and await work_on(raw, was_routed):
        treatment.moves = {}
        treatment.headers.append((ROUTED_HEADER, "earlier"))
    elif treatment.moves:
        treatment.headers.append((ROUTED_HEADER, _causes(treatment.moves.values())))
    return treatment


async def _take_from_user(treatment: Pipeline, raw: bytes, author: str) -> None:
    policy, envelope = treatment.engine.config.authenticated, treatment.envelope
    treatment.remarks = " authenticated=yes"
    labels = report_labels(policy, envelope)
    if addressed := set(filter(None, labels)):
        await _take_report(treatment, raw, addressed, author)
    elif policy.teach_ham:
        treatment.sent_mail = raw
    # A copy to a report address must not get a user's spam past the filter.
    if policy.filter and not (addressed and all(labels)):
        await _score(treatment, raw)


def _author(door: str, envelope: Envelope) -> str:
    """Who logged in to send the message, or else empty. A sender is one author, whatever `+extension` it bears."""
    if door != "submission":
        return envelope.user[:MAX_AUTHOR]
    return re.sub(r"\+[^@]*(?=@)", "", envelope.sender[:MAX_AUTHOR].lower()) or "<>"


async def _take_report(treatment: Pipeline, raw: bytes, addressed: set[str], author: str) -> None:
    try:
        treatment.remarks += f" taught={await teach_report(treatment.engine, raw, addressed, author)}"
    except (FilterdError, TimeoutError) as cause:
        log.warning("a report has to wait: %s", str(cause) or "the store is too slow")
        treatment.turn_back(451, "4.3.0 The report cannot be learned now, try again later")


async def _score(treatment: Pipeline, raw: bytes) -> None:
    config, envelope = treatment.engine.config, treatment.envelope
    treatment.arrival = await treatment.engine.score(raw, envelope)
    judgement = treatment.judgement
    if judgement.verdicts[SPAM].label == SPAM and not config.shadow:
        if _rejects_spam(config, treatment.door, envelope):
            treatment.turn_back(550, f"5.7.1 This message looks like spam (id {judgement.id})")
        treatment.subject_tag = config.classifiers.spam.subject_tag
        treatment.sent_mail = b""
    treatment.headers = verdict_headers(judgement.id, judgement.verdicts, config)
    treatment.moves = plan_moves(config, judgement.verdicts, envelope)


def _rejects_spam(config: Config, door: str, envelope: Envelope) -> bool:
    """Over SMTP a queue id shows that the mail server has accepted the message, and would bounce it."""
    if door == "milter":
        return config.milter.reject_spam
    return door == "smtp" and config.smtp.reject_spam and not envelope.queue_id


def _causes(moves: Iterable[Move]) -> str:
    return ";".join(sorted({move.cause for move in moves}))


def log_message(
    door: str, judgement: Classification, envelope: Envelope, outcome: str, seconds: float, remarks: str = ""
) -> None:
    verdicts = "".join([f" {name}={verdict.label}" for name, verdict in judgement.verdicts.items()])
    queue_id = quote(envelope.queue_id[:64], errors="replace") if envelope.queue_id else "-"
    line = f"id={judgement.id} queue_id={queue_id}{verdicts}{remarks} door={door} outcome={outcome}"
    write_line("INFO", f"{line} ms={seconds * 1e3:.1f}")  # A record for `logging` would cost more than the write.
