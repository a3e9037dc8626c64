"""What rspamd's clients send and expect, for the calls in its protocol. A bad request raises a FilterdError."""

import re

from filterd.engine import Outcome
from filterd.errors import InvalidInputError
from filterd.mail.header_block import MAX_HEAD_BYTES
from filterd.protocols.headers import REQUIRED_SCORE
from filterd.protocols.http.exchange import Reply, Request, error_reply, json_reply
from filterd.protocols.lessons import OUTRANKED
from filterd.protocols.scan import ScanResult

PONG = Reply(200, b"pong\r\n", "text/plain")
EVERY_OCCURRENCE = 0  # In `remove_headers`, where any other number picks one occurrence of the header.

_HEAD_LINE = re.compile(
    rb"""\n(?: (?P<blank> \r?\n )
             | (?P<ours> [Xx]-(?i:filterd-) [!-9;-~]{0,200}+ ) [ \t]*+ :
             | [Mm](?i:essage-id): [ \t]*+ (?:\r?\n[ \t]++)? <? (?P<id> [!-;=?-~]{1,998} ) )""",
    re.VERBOSE,
)


async def message(request: Request, max_size: int) -> bytes:
    if b"key" in request.headers:
        raise InvalidInputError("rspamd's own encryption is not supported: use HTTPS")
    if not (body := await request.body(max_size)):
        raise InvalidInputError("the body is empty: send the message itself, since no File or Path is read")
    return body


def checked(assessment: ScanResult, raw: bytes) -> Reply:
    message_id, our_fields = _read_head(raw)
    answer = {
        "is_skipped": False,
        "score": assessment.score,
        "required_score": REQUIRED_SCORE,
        "action": assessment.action,
        "symbols": _symbols(assessment),
        "messages": {},
        "message-id": message_id or "undef",
        "milter": _header_changes(assessment, our_fields),
    }
    return json_reply(answer)


def learned(id: str, label: str, outcome: Outcome) -> Reply:
    if outcome == "outranked":
        return error_reply(409, OUTRANKED)
    if outcome == "known":
        return error_reply(208, f"<{id}> has been already learned as {label}")
    return json_reply({"success": True})


def _read_head(raw: bytes) -> tuple[str, list[str]]:
    """The Message-ID, and the names of the X-Filterd-* headers that the message came with."""
    message_id, our_fields = "", dict[str, None]()
    for line in _HEAD_LINE.finditer(b"\n" + raw[:MAX_HEAD_BYTES]):
        if line["blank"]:
            break
        if line["ours"]:
            our_fields[line["ours"].decode()] = None
        else:
            message_id = message_id or line["id"].decode()
    return message_id, list(our_fields)


def _symbols(assessment: ScanResult) -> dict[str, object]:
    scores = dict.fromkeys(assessment.symbols, 0.0) | {assessment.symbols[0]: assessment.score}
    return {name: {"name": name, "score": score, "metric_score": score} for name, score in scores.items()}


def _header_changes(assessment: ScanResult, our_fields: list[str]) -> dict[str, object]:
    """The changes that `stamp` would make: add our headers on top, and remove any verdict that the message had."""
    values: dict[str, list[dict[str, object]]] = {}
    for name, value in assessment.headers:
        values.setdefault(name, []).append({"value": value, "order": 0})
    removed = [*values, *our_fields]
    if "X-Spam-Status" in values:
        removed.append("X-Spam-Flag")
    added = {name: each if len(each) > 1 else each[0] for name, each in values.items()}
    return {"add_headers": added, "remove_headers": dict.fromkeys(removed, EVERY_OCCURRENCE)}
