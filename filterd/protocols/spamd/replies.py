"""Writes spamd's replies, without I/O. Their statuses are the exit codes of sysexits.h."""

import re
from collections.abc import Iterable, Iterator
from enum import IntEnum

from filterd.mail.scan import WINDOW
from filterd.mail.stamp import Piece, Spliced, splice
from filterd.protocols.headers import REQUIRED_SCORE
from filterd.protocols.scan import ScanResult
from filterd.protocols.spamd.requests import Request

PONG = b"SPAMD/1.5 0 PONG\r\n"

_OK = "SPAMD/1.1 0 EX_OK"
_END_OF_HEADERS = re.compile(rb"\r\n\r\n|\n\n")  # As spamc finds it.


class Status(IntEnum):
    EX_DATAERR = 65
    EX_SOFTWARE = 70
    EX_TEMPFAIL = 75
    EX_PROTOCOL = 76
    EX_NOPERM = 77
    EX_TIMEOUT = 79


def refusal(status: Status, cause: object) -> bytes:
    """No blank line follows, or spamc would take a refused TELL for a success."""
    return _lines(f"SPAMD/1.1 {status.value} {status.name} {' '.join(str(cause).split())}")


def told(*done: str) -> bytes:
    """The reply to TELL. Without a `DidSet` or `DidRemove`, spamc reports that the message was learned already."""
    return _lines(_OK, *(f"{what}: local" for what in done), "")


def verdict(request: Request, assessment: ScanResult, raw: bytes, *, shadow: bool) -> Iterator[bytes]:
    """The reply in pieces, since it may hold the whole message. Its length is worked out before this returns."""
    scores = f"{assessment.score:.1f} / {REQUIRED_SCORE}"
    if request.protocol == "RSPAMC":
        metric = f"Metric: default; {assessment.is_spam}; {scores} / 0.0"
        return iter([_lines("RSPAMD/1.3 0 EX_OK", metric, f"Action: {assessment.action}") + _report(assessment)])
    head = [_OK, f"Spam: {assessment.is_spam} ; {scores}"]
    body = _body(request.command, assessment, raw, shadow)
    length = sum(map(len, body))
    # spamc appends all that follows the first blank line of its own copy, so exactly that much is left off.
    if request.command == "HEADERS" and (blank_line := _END_OF_HEADERS.search(raw)):
        length = max(0, length - (len(raw) - blank_line.end()))
    if request.command != "CHECK" and not request.is_in_exim_dialect:  # Exim would take it for part of the report.
        head.append(f"Content-length: {length}")
    return _pieces(_lines(*head, ""), body, length)


def _body(command: str, assessment: ScanResult, raw: bytes, shadow: bool) -> Spliced:
    if command == "SYMBOLS":
        return Spliced(",".join(assessment.symbols).encode())
    if command == "REPORT" or (command == "REPORT_IFSPAM" and assessment.is_spam):
        return Spliced(_report(assessment))
    if command in ("PROCESS", "HEADERS"):
        return splice(raw, assessment.headers, shadow=shadow)
    return Spliced()


def _pieces(head: bytes, body: Iterable[Piece], length: int) -> Iterator[bytes]:
    """The head and the first `length` bytes of the body, about a window at a time."""
    held = head
    for part in body:
        wanted = memoryview(part)[:length]
        length -= len(wanted)
        for start in range(0, len(wanted) or 1, WINDOW):
            held += wanted[start : start + WINDOW]
            if len(held) >= WINDOW or not part:
                yield held
                held = b""
    yield held


def _report(assessment: ScanResult) -> bytes:
    """The headers that we would add, so that a client can add them itself."""
    return "".join(f"{name}: {value}\n" for name, value in assessment.headers).encode()


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\r\n" for line in lines).encode()
