"""The messages that a PATH stands for: a message, an mbox, a Maildir, a folder of messages, or `-`.

A folder's subfolders are never read, so teaching an inbox cannot teach its Junk. A path that cannot be used raises a
FilterdError that names it.
"""

import glob
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from filterd.errors import InvalidInputError
from filterd.importers.mbox import Source, split_messages
from filterd.mail.header_block import FIELD, MBOX_LINE, has_headers, message_start

_OPENING_BYTES = 8192
_SHORTEST_MESSAGE = 32  # Only a shorter file is opened to see whether it is blank.
_LEADING_BLANK_LINES = re.compile(rb"\A(?:%b)?\s*\n(?=From |%b)" % (BOM_UTF8, FIELD))
_NOT_MAIL = {
    "a compressed file or an archive; unpack it first": re.compile(
        rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|PK\x03\x04|7z\xbc\xaf|Rar!\x1a|(?s:.{257})ustar[\x00 ]"
    ),
    "an Outlook or Office file; export the mail as .eml or mbox": re.compile(rb"\xd0\xcf\x11\xe0|!BDN"),
    "UTF-16 text; save it as UTF-8": re.compile(rb"\xff\xfe|\xfe\xff"),
    "an mbox whose lines end in CR alone; save it with LF or CRLF": re.compile(
        rb"%b[^\r\n]{0,100}\r(?!\n)" % MBOX_LINE
    ),
    "a document or an image, not mail": re.compile(rb"%PDF-|\{\\rtf|\x89PNG|\xff\xd8\xff|GIF8[79]a"),
}
# What editors, desktops, mail stores and mail readers keep beside the messages.
_HOUSEKEEPING = re.compile(
    r"[.#].*|.*(?:~|\.(?:bak|swp|tmp|lock|msf))|thumbs\.db|desktop\.ini|dovecot[.-].*|cyrus\..*|courier[a-z]*"
    r"|maildirfolder|maildirsize|subscriptions|cmds|index(?:[.-](?!eml$).*)?|(?:readme|license)(?:\.md|\.txt)?",
    re.IGNORECASE,
)
# A mail reader's folder of mbox files has these beside the inbox.
_JUNK_MAILBOX = re.compile(r"(?:inbox\.)?(?:junk|spam|bulk|trash)(?:[ _-]?e?-?mail)?(?:\.mbo?x)?", re.IGNORECASE)


def read_path(path: Path, max_size: int) -> Iterator[Source]:
    """Messages are read one at a time, in the order of their files' names."""
    try:
        if str(path) == "-":
            yield from _read_stream("standard input", sys.stdin.buffer if sys.stdin else BytesIO(), max_size)
        elif path.is_dir():
            yield from _read_folder(path, max_size)
        else:
            yield from _read_file(path, max_size)
    except OSError as error:
        raise InvalidInputError(f"{_shown(error.filename or path)}: {error.strerror}") from error


def only_message(name: str, raw: bytes) -> bytes:
    """Reads bytes as a file of them would be read, where exactly one message is wanted."""
    first, *others = islice(_read_stream(name, BytesIO(raw), len(raw)), 2)
    if others:
        raise InvalidInputError(f"{name}: this is an mbox of several messages; give one at a time")
    return first.raw


def _read_folder(folder: Path, max_size: int) -> Iterator[Source]:
    files = [] if (folder / "cur").is_dir() else _message_files(folder)
    delivered = [] if files else [*_message_files(folder / "cur"), *_message_files(folder / "new")]
    if not files and not delivered:
        raise InvalidInputError(f"{_shown(folder)}: the folder holds no messages (its subfolders are not read)")
    if len(files) > 1 and (junk := next((file for file in files if _JUNK_MAILBOX.fullmatch(file.name)), None)):
        raise InvalidInputError(f"{_shown(folder)}: holds the mailbox {junk.name} among others; name each one to read")
    for file in files:
        yield from _read_file(file, max_size)
    for file in delivered:
        for current in _follow(file, folder):
            yield from _read_file(current, max_size, may_be_mbox=False)


def _message_files(folder: Path) -> list[Path]:
    named = [path for path in folder.iterdir() if not _HOUSEKEEPING.fullmatch(path.name)] if folder.is_dir() else []
    return sorted(path for path in named if path.is_file() and not _is_blank(path))


def _is_blank(path: Path) -> bool:
    return path.stat().st_size < _SHORTEST_MESSAGE and not path.read_bytes().removeprefix(BOM_UTF8).strip()


def _follow(file: Path, maildir: Path) -> list[Path]:
    """A Maildir is in use while we read it: a message that is opened gets a new name, and one may be deleted."""
    return [file] if file.exists() else sorted(maildir.glob(f"cur/{glob.escape(file.name.partition(':')[0])}:*"))


def _read_file(path: Path, max_size: int, *, may_be_mbox: bool = True) -> Iterator[Source]:
    with path.open("rb") as file:
        yield from _read_stream(_shown(path), file, max_size, may_be_mbox=may_be_mbox)


def _read_stream(name: str, stream: BinaryIO, max_size: int, *, may_be_mbox: bool = True) -> Iterator[Source]:
    opening = _LEADING_BLANK_LINES.sub(b"", stream.read(_OPENING_BYTES))
    if fault := _why_not_mail(opening):
        raise InvalidInputError(f"{name}: this is {fault}")
    yield from split_messages(name, opening, stream, max_size, is_mbox=may_be_mbox and message_start(opening) > 0)


def _why_not_mail(opening: bytes) -> str:
    if len(opening) < _OPENING_BYTES and not opening.removeprefix(BOM_UTF8).strip():
        return "empty"
    for fault, signature in _NOT_MAIL.items():
        if signature.match(opening):
            return fault
    if b"\0" in opening and not has_headers(opening, message_start(opening), len(opening)):
        return "binary data, not mail"
    return ""


def _shown(path: Path | str) -> str:
    """A file's name may hold line ends, terminal escapes or bytes that are not text."""
    name = str(path)
    return name if name.isprintable() else repr(name)
