"""A message's id: a digest of what delivery never changes, so that a mailbox's copy has the id that was scored.

It covers the sender, the subject less a filter's tag, and the whole body. Folding, line ends, mbox quoting and blank
lines around the body play no part.
"""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator

from blake3 import blake3

from filterd.mail import scan
from filterd.mail.decoding import decode_header
from filterd.mail.header_block import HeaderBlock
from filterd.mail.headers import without_filter_tags

_DIGEST_BYTES = 16
_MAX_FIELD_BYTES = 32 * 1024
_BEFORE_BODY = re.compile(rb"[\r\n]*+(?:%b[\r\n]*+)?" % BOM_UTF8)
_LINE_END = re.compile(rb"[\r\n](?<!\r\n)")
_QUOTED_FROM = re.compile(rb"\n>++From ")


def message_id(raw: bytes, head: HeaderBlock) -> str:
    sender, subject = _comparable(head.get("from")), without_filter_tags(_comparable(head.get("subject")))
    subject = subject or ("" if sender else _comparable(head.prose()))
    digest = blake3(f"{sender}\n{subject}".encode())
    line_start = b"\n"
    for piece in _body_pieces(raw, head.body):
        lines = line_start + scan.with_line_feeds(piece)
        digest.update(_QUOTED_FROM.sub(b"\nFrom ", lines) if b">" in lines else lines)
        line_start = b""
    return digest.hexdigest(_DIGEST_BYTES)


def id_of_unreadable(raw: bytes) -> str:
    return blake3(raw).hexdigest(_DIGEST_BYTES)


def _comparable(value: str) -> str:
    # Bytes that do not decode are escaped, not replaced, so that they still tell two messages apart.
    return " ".join(decode_header(value[:_MAX_FIELD_BYTES], "backslashreplace").split())


def _body_pieces(raw: bytes, start: int) -> Iterator[bytes]:
    """Each piece is cut just before a line end, if one is near, so that no CRLF or `>From ` is split."""
    if blank := _BEFORE_BODY.match(raw, start):
        start = blank.end()
    end = _end_of_text(raw, start)
    while start < end:
        latest = min(end, start + 2 * scan.WINDOW)
        line_end = _LINE_END.search(raw, start + scan.WINDOW, latest)
        cut = line_end.start() if line_end else latest
        yield raw[start:cut]
        start = cut


def _end_of_text(raw: bytes, start: int) -> int:
    end = len(raw)
    while end > start and raw[end - 1 : end].isspace():
        tail = max(start, end - 1024)
        end = tail + len(raw[tail:end].rstrip())
    return end
