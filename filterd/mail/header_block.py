"""The header block of a message or of a MIME part: where it ends, and its fields, unfolded but not decoded.

As in Postfix, the block ends at a blank line or at the first line that is not a field. Any bytes have a block, which
may be empty. Values are Latin-1 strings, that is, a character for each byte.
"""

import re
from codecs import BOM_UTF8
from functools import cache

from filterd.mail import scan

MAX_HEAD_BYTES = 1024 * 1024
MAX_PROSE_LINES = 100

# RFC 5322 section 4.5 allows white space before the colon.
FIELD = rb"[!-9;-~]{1,998}+[ \t]{0,998}+:"
# RFC 4155: the sender, then the date as asctime writes it. List archives spell `@` as " at ".
_SENDER = rb'(?:"[^"\r\n]{0,64}+")?\S{0,300}+(?: at \S{1,255}+)?'
_DATE = rb"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? [\w ]{1,20}+:\d\d"
MBOX_LINE = rb"From (?:%b {1,8}+%b|(?:[^\s@]{1,64}+@\S{1,255}+|MAILER-DAEMON) ?(?=\r?\n))" % (_SENDER, _DATE)

# A server that adds its fields on top leaves a byte-order mark or an mbox line in the middle of the block.
_HEAD_LINE = rb"(?:%b|%b%b|(?:%b|>)?%b)" % (FIELD, BOM_UTF8, FIELD, BOM_UTF8, MBOX_LINE)
_FIRST_LINE = re.compile(_HEAD_LINE)
_LAST_LINE_FEED = re.compile(rb"\n(?![ \t]|%b)" % _HEAD_LINE)
_LAST_BARE_RETURN = re.compile(rb"\r(?![\n \t]|%b)" % _HEAD_LINE)
_USUAL_NAME = re.compile(
    r"(?:x|arc|content|dkim|list|resent)-|>?from\b|(?:to|b?cc|subject|date|sender|status|reply-to|return-path|references"
    r"|received(?:-spf)?|(?:delivered|envelope|in-reply)-to|delivery-date|message-id|mime-version|authentication-results)"
    r"[ \t]*:",
    re.IGNORECASE,
)
_FOLD = re.compile(rb"\n[ \t]+")
_ENVELOPE_LINE = re.compile(
    rb"(?:%b)?(?:%b[^\r\n]{0,998}+\r?\n|From (?![ \t]*:)[^\r\n]{0,998}+\r?\n(?=%b))" % (BOM_UTF8, MBOX_LINE, FIELD)
)


class HeaderBlock:
    """The fields that begin at `start`. `end` is the offset just past them, and `body` is past the blank line too."""

    def __init__(self, raw: bytes, start: int, end: int) -> None:
        self.end = _block_end(raw, start, end)
        blank_line = 2 if raw.startswith(b"\r\n", self.end, end) else raw.startswith((b"\n", b"\r"), self.end, end)
        self.body = self.end + blank_line
        block = b"\n" + scan.with_line_feeds(raw[start : min(self.end, start + MAX_HEAD_BYTES)])
        block = _FOLD.sub(b" ", block.replace(BOM_UTF8, b""))
        self._lines = block.decode("latin-1")
        self._lower = block.lower()

    def get(self, name: str) -> str:
        """The value of the first field of this lower-case name, or an empty string."""
        match = _field_pattern(name).search(self._lower)
        return self._lines[match.start(1) : match.end()] if match else ""

    def lines(self, limit: int) -> list[str]:
        return self._lines.split("\n", limit + 1)[1 : limit + 1]

    def prose(self) -> str:
        """The lines that are really text, such as "Refund: I paid twice", if there is no Subject and no From."""
        if self.get("subject") or self.get("from"):
            return ""
        return " ".join(line for line in self.lines(MAX_PROSE_LINES) if line and not _USUAL_NAME.match(line))


def message_start(raw: bytes) -> int:
    """The offset past a leading mbox `From ` line. Prose that begins with "From " is not one."""
    match = _ENVELOPE_LINE.match(raw)
    return match.end() if match else 0


def has_headers(raw: bytes, start: int, end: int) -> bool:
    return _FIRST_LINE.match(raw, start, end) is not None


def _block_end(raw: bytes, start: int, end: int) -> int:
    if not has_headers(raw, start, end):
        return start
    # Two searches, each for one literal byte, take half the time of one search for either.
    for last_line_end in _LAST_LINE_FEED, _LAST_BARE_RETURN:
        if match := scan.search(last_line_end, raw, start, end):
            end = match.end()
    return end


@cache
def _field_pattern(name: str) -> re.Pattern[bytes]:
    return re.compile(rb"\n%b[ \t]*:[ \t]*(.*)" % name.encode())
