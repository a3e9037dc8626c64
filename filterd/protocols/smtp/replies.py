"""Replies (RFC 5321 section 4.2). Input that is not a reply, or has no end, raises MalformedReplyError."""

import re
from typing import NamedTuple

from filterd.protocols.smtp.text import printable, to_text

MAX_REPLY_SIZE = 64 * 1024

_LINE = re.compile(r"([2-5][0-9][0-9])(?:([ -])(.*))?", re.DOTALL)


class MalformedReplyError(Exception):
    """Its message never quotes the input, which could be an echo of mail."""


class Reply(NamedTuple):
    r"""A code and its text, whose lines are separated by newlines.

    >>> bytes(Reply(250, "mx.example.org\nPIPELINING"))
    b'250-mx.example.org\r\n250 PIPELINING\r\n'
    """

    code: int
    text: str

    @property
    def accepted(self) -> bool:
        return self.code // 100 == 2

    @property
    def deferred(self) -> bool:
        return self.code // 100 == 4

    def __bytes__(self) -> bytes:
        leading, newline, last = self.text.rpartition("\n")
        continued = newline and f"{self.code}-" + leading.replace("\n", f"\r\n{self.code}-") + "\r\n"
        return f"{continued}{self.code} {last}\r\n".encode()


class RefusalError(Exception):
    """A command that we turn down, and the reply that says why."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(code, text)
        self.reply = Reply(code, text)


class ReplyParser:
    r"""Takes bytes in any pieces, and gives whole replies with printable text.

    >>> parser = ReplyParser()
    >>> parser.feed(b"250 Ok\r\n354 Go")
    >>> parser.next_reply(), parser.next_reply()
    (Reply(code=250, text='Ok'), None)
    """

    def __init__(self) -> None:
        self._unread = bytearray()
        self._code = ""
        self._lines: list[str] = []
        self._taken = 0

    @property
    def pending(self) -> int:
        """How many bytes were fed and are not yet part of a reply that was given out."""
        return self._taken + len(self._unread)

    def feed(self, data: bytes) -> None:
        self._unread += data

    def next_reply(self) -> Reply | None:
        while end := self._unread.find(b"\n", 0, MAX_REPLY_SIZE - self._taken) + 1:
            if self._take_line(end):
                reply = Reply(int(self._code), "\n".join(self._lines))
                self._lines, self._taken = [], 0
                return reply
        if self.pending >= MAX_REPLY_SIZE:
            raise MalformedReplyError(f"a reply is longer than {MAX_REPLY_SIZE} bytes")
        return None

    def _take_line(self, end: int) -> bool:
        """Says whether the line was its reply's last."""
        match = _LINE.fullmatch(to_text(self._unread[:end]).rstrip("\r\n"))
        if not match or (self._lines and match[1] != self._code):
            raise MalformedReplyError("its answer is not an SMTP reply")
        del self._unread[:end]
        self._code, separator, text = match.groups("")
        self._lines.append(printable(text))
        self._taken += end
        return separator != "-"
