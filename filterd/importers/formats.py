"""Recognises the files that cannot be read as mail, and says what each is and what to do about it."""

import re
from codecs import BOM_UTF8
from itertools import islice

from filterd.mail import mime
from filterd.mail.header_block import MBOX_LINE, HeaderBlock, has_headers, message_start

_MAX_CANDIDATES = 100
_MAX_HEAD_BYTES = 64 * 1024
_NOT_MAIL = {
    "a compressed file or an archive; unpack it first": re.compile(
        rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\x00 ]"
    ),
    "an Outlook or Office file; export the mail as .eml or mbox": re.compile(rb"\xd0\xcf\x11\xe0|!BDN"),
    "a Babyl or UW IMAP mailbox; export the mail as mbox": re.compile(rb"BABYL OPTIONS:|\*mbx\*\r?\n"),
    "UTF-16 text; save it as UTF-8": re.compile(rb"\xff\xfe|\xfe\xff"),
    "an mbox whose lines end in CR alone; save it with LF or CRLF": re.compile(
        rb"(?:%b[^\r\n]{0,100}|From -? ?|\x01{4})\r(?!\n)" % MBOX_LINE
    ),
    "a document or an image, not mail": re.compile(rb"%PDF-|\{\\rtf|\x89PNG|\xff\xd8\xff|GIF8[79]a"),
}
# Outlook's "From:" and "Sent:" lines, in any language, each with a tab.
_OUTLOOK_TEXT = re.compile(rb"(?:%b)?(?!Received)([^\s:-]{1,40} ?:\t).*\n([^:\n-]{1,40}:\t)" % BOM_UTF8)


def why_not_mail(opening: bytes) -> str:
    for fault, signature in _NOT_MAIL.items():
        if signature.match(opening):
            return fault
    if b"\0" in opening and not has_headers(opening, message_start(opening), len(opening)):
        return "binary data, not mail"
    return ""


def is_outlook_text_of_several(raw: bytes) -> bool:
    """Outlook saves the selected messages as one text, in which a quoted message can look just like the next one."""
    first = _OUTLOOK_TEXT.match(raw)
    return bool(first and re.search(rb"\n%b.{0,998}\n%b" % (re.escape(first[1]), re.escape(first[2])), raw))


def is_concatenation(raw: bytes) -> bool:
    """Whether another message to the same recipient follows, which opens with the same field, as after `cat *.eml`.

    A bounce or a forward holds a message too, but one that was written to somebody else, or within a MIME part.
    """
    root = mime.parse(raw, 0)
    first, name = root.head, raw.removeprefix(BOM_UTF8)[:100].partition(b":")[0]
    if not first.get("from") or root.media_type.startswith("message/"):
        return False
    start = max(first.body, *(part.end for part in root.children)) if root.children else first.body
    for found in islice(re.compile(rb"\n%b:" % re.escape(name)).finditer(raw, start), _MAX_CANDIDATES):
        head = HeaderBlock(raw, found.start() + 1, min(len(raw), found.start() + _MAX_HEAD_BYTES))
        ids = {each.get("message-id").strip() for each in (first, head)}
        if head.get("from") and head.get("to") == first.get("to") and len(ids - {""}) == 2:
            return True
    return False
