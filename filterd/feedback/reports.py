"""Corrections by mail: what an authenticated user encloses in a message to a report address becomes a lesson.

If a lesson cannot be stored now, a FilterdError or TimeoutError is raised. Teaching the report again is harmless.
"""

import asyncio
import logging
from contextlib import suppress

from filterd.background import work_on
from filterd.config.schema import AuthenticatedConfig
from filterd.config.values import HAM, SPAM
from filterd.engine import Engine
from filterd.errors import NotFoundError
from filterd.mail.message import Envelope, Message
from filterd.mail.mime import MAX_PARTS
from filterd.mail.reports import Enclosure, ReportMail, read_report
from filterd.sequences import batches

TIMEOUT = 60
RECALLS_AT_ONCE = 20

# RFC 5965 section 7.3, and RFC 6430. The other types, such as auth-failure, say nothing about the content.
_FEEDBACK_LABELS = {"abuse": SPAM, "fraud": SPAM, "virus": SPAM, "not-spam": HAM}

log = logging.getLogger("filterd")


def report_labels(config: AuthenticatedConfig, envelope: Envelope) -> list[str | None]:
    """For each recipient, the label that is reported by writing to it. An alias may be known from ORCPT alone."""
    labels = {each.lower(): SPAM for each in config.spam_reports} | {each.lower(): HAM for each in config.ham_reports}
    originals = dict(enumerate(envelope.original_recipients))
    return [
        labels.get(originals.get(place, "").lower()) or labels.get(recipient.lower())
        for place, recipient in enumerate(envelope.recipients)
    ]


async def teach_report(engine: Engine, raw: bytes, addressed: set[str], author: str) -> int:
    """Returns the number of enclosed messages that now have the reported label."""
    report = await work_on(raw, read_report)
    if not report.is_whole:
        log.warning("a report has more than %d MIME parts: the messages past them teach nothing", MAX_PARTS)
    if not (label := _label(report, addressed)):
        return 0
    taught = 0
    async with asyncio.timeout(TIMEOUT):
        for enclosures in batches(report.enclosures, RECALLS_AT_ONCE):
            for message in filter(None, await asyncio.gather(*(_original(engine, each) for each in enclosures))):
                taught += await engine.teacher(SPAM).learn(label, message, author, "report") != "outranked"
    return taught


def _label(report: ReportMail, addressed: set[str]) -> str | None:
    if report.feedback_type is not None:
        return _FEEDBACK_LABELS.get(report.feedback_type)
    return next(iter(addressed)) if len(addressed) == 1 else None


async def _original(engine: Engine, enclosure: Enclosure) -> Message | None:
    """The message as it was scored, if the mail client left out its body or rewrote it."""
    copy, stamped_id = enclosure
    if copy:
        return await engine.teacher(SPAM).as_known(copy)
    with suppress(NotFoundError):
        return await engine.recall(stamped_id) if stamped_id else None
    return None
