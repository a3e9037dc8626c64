"""Lists the mail files of a folder: a Maildir, an Apple Mail mailbox, or loose messages and mboxes.

Nothing here opens a message. A folder that cannot be listed raises OSError.
"""

import os
import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from filterd.importers.skipped import Cause, Skipped, shown

MAILDIR_PARTS = ("cur", "new", "tmp")

_SHORTEST_MESSAGE = 32  # Only a shorter file is opened to see whether it is blank.
_APPLE_SUFFIXES = (".mbox", ".imapmbox")
_MAIL_SUFFIXES = (".eml", ".emlx", ".mbox")
_BACKUP = re.compile(r"#.*|[^.].*(?:~|\.(?:bak|swp|tmp))", re.IGNORECASE)
# What desktops, mail stores and mail readers keep beside the messages.
_HOUSEKEEPING = re.compile(
    r"\..*|.*\.(?:lock|msf|plist|emlxpart)|thumbs\.db|desktop\.ini|dovecot[.-].*|cyrus\..*|courier[a-z]*"
    r"|maildirfolder|maildirsize|subscriptions|cmds|index(?:[.-](?!eml$).*)?|(?:readme|license)(?:\.md|\.txt)?"
    r"|table_of_contents|msgfilterrules\.dat|popstate\.dat|filterlog\.html|junklog\.html",
    re.IGNORECASE,
)
_AROUND_NAME = re.compile(r"\A\.?(?:inbox\.(?!(?:mbo?x|imapmbox|sbd)\Z))?|\.(?:mbo?x|imapmbox|sbd)\Z", re.IGNORECASE)


class MailFile(NamedTuple):
    """A file in a `maildir` is one message, whatever it holds."""

    path: Path
    maildir: Path | None = None


class Folder(NamedTuple):
    files: list[MailFile]
    subfolders: list[Path]


def list_folder(folder: Path, skipped: Skipped) -> Folder:
    """Its own files, in the order of their names, and those of its subfolders that hold mail."""
    entries = sorted(folder.iterdir())
    subfolders = [path for path in entries if path.is_dir() and (not path.name.startswith(".") or is_maildir(path))]
    if is_apple_mailbox(folder) and (stored := sorted(_emlx_files(folder))):
        files, subfolders = list(map(MailFile, stored)), list(filter(is_apple_mailbox, subfolders))
    elif (folder / "cur").is_dir() or not (files := list(map(MailFile, _mail_files(entries, skipped)))):
        parts = [folder / part for part in ("cur", "new") if (folder / part).is_dir()]
        files = [MailFile(path, folder) for part in parts for path in _mail_files(sorted(part.iterdir()), skipped)]
        subfolders = [path for path in subfolders if not (parts and path.name in MAILDIR_PARTS)]
    return Folder(files, list(filter(has_mail, subfolders)))


def has_mail(mailbox: Path) -> bool:
    if not mailbox.is_dir():
        return not _is_blank(mailbox)
    for folder, subfolders, names in os.walk(mailbox):
        if "cur" in subfolders and "tmp" in subfolders:
            subfolders.remove("tmp")
        if any(_mail_files((Path(folder, name) for name in names), Skipped())):
            return True
    return False


def is_maildir(path: Path) -> bool:
    return os.path.isdir(path / "cur") or os.path.isdir(path / "new")  # noqa: PTH112 (Path.is_dir raises if forbidden.)


def is_apple_mailbox(path: Path) -> bool:
    return path.suffix.lower() in _APPLE_SUFFIXES and path.is_dir()


def is_mbox_file(path: Path) -> bool:
    if path.suffix or not path.is_file():
        return path.suffix.lower() in (".mbox", ".mbx", ".mmdf")
    with path.open("rb") as file:  # Thunderbird's mbox files have no suffix.
        return file.read(64).removeprefix(BOM_UTF8).lstrip().startswith((b"From ", b"\1\1\1\1"))


def mailbox_name(path: Path) -> str:
    """
    >>> [mailbox_name(Path(name)) for name in (".INBOX.Billing", "Billing.mbox", "Billing.sbd")]
    ['Billing', 'Billing', 'Billing']
    """
    return _AROUND_NAME.sub("", path.name)


def _mail_files(paths: Iterable[Path], skipped: Skipped) -> Iterator[Path]:
    for path in paths:
        is_saved_mail = path.suffix.lower() in _MAIL_SUFFIXES and path.name[0] != "."  # It is named by its subject.
        if (_HOUSEKEEPING.fullmatch(path.name) and not is_saved_mail) or not path.is_file():
            continue
        if _BACKUP.fullmatch(path.name):
            skipped.add(Cause.BACKUP, shown(path))
        elif _is_blank(path):
            skipped.add(Cause.EMPTY, shown(path))
        else:
            yield path


def _emlx_files(folder: Path) -> Iterator[Path]:
    """Apple Mail spreads them over numbered folders, beside their attachments and the mailboxes within this one."""
    for path in folder.iterdir():
        if path.suffix == ".emlx" and not path.name.startswith("."):
            yield path
        elif path.is_dir() and not (path.name == "Attachments" or path.is_symlink() or is_apple_mailbox(path)):
            yield from _emlx_files(path)


def _is_blank(path: Path) -> bool:
    return path.stat().st_size < _SHORTEST_MESSAGE and not path.read_bytes().removeprefix(BOM_UTF8).strip()
