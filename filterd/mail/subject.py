"""Puts a tag before a message's subject, once. The subject's own bytes stay, encoded or not, and so does the id.

No tag is added where it could change the id: to an enormous subject, one beside a bare CR, or text without headers.
"""

import re
from typing import NamedTuple

from filterd.mail.decoding import decode_header
from filterd.mail.header_block import HeaderBlock, message_start
from filterd.mail.headers import without_filter_tags
from filterd.mail.stamp import Spliced, splice

MAX_SUBJECT_BYTES = 32_000

_SUBJECT = re.compile(rb"^subject[ \t]*+:((?:[^\r\n]++|\r?\n[ \t])*+)(\r(?!\n))?", re.IGNORECASE | re.MULTILINE)


class TaggedSubject(NamedTuple):
    """The new Subject: `value` is all that follows the colon, and `span` is where the old value lies, if any."""

    value: bytes
    span: tuple[int, int] | None


def tagged_subject(raw: bytes, tag: str) -> TaggedSubject | None:
    start = message_start(raw)
    head = HeaderBlock(raw, start, len(raw))
    subject, field = head.get("subject"), _SUBJECT.search(raw, start, head.end)
    is_all_text = head.prose() and not (subject or head.get("from"))
    if len(subject) > MAX_SUBJECT_BYTES or is_all_text or _has_tag(subject, tag) or (field[2] if field else subject):
        return None
    if field and field.end() - field.start() > 2 * MAX_SUBJECT_BYTES:  # It lies past the headers that were read.
        return None
    old = field[1].lstrip() if field else b""
    return TaggedSubject(b" " + tag.encode() + (old and b" " + old), field.span(1) if field else None)


def splice_and_tag(raw: bytes, headers: list[tuple[str, str]], tag: str) -> Spliced:
    r"""
    >>> bytes(splice_and_tag(b"Subject: =?utf-8?q?caf=C3=A9?=\n\nHello.", [("X-Spam-Flag", "YES")], "[SPAM]"))
    b'X-Spam-Flag: YES\nSubject: [SPAM] =?utf-8?q?caf=C3=A9?=\n\nHello.'
    """
    subject = tagged_subject(raw, tag)
    if subject and subject.span:
        return splice(raw, headers, edit=(*subject.span, subject.value))
    return splice(raw, [*headers, ("Subject", tag)] if subject else headers)


def _has_tag(subject: str, tag: str) -> bool:
    text = decode_header(subject)
    return tag.lower() in text.removesuffix(without_filter_tags(text)).lower()
