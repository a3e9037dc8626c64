"""Lists a folder that holds a mailbox for each label. One InvalidInputError lists every name that is no label.

A label's subfolders have its label too, but for Junk, Trash, Sent, Drafts and those named for another label.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from filterd.amounts import counted
from filterd.errors import InvalidInputError
from filterd.importers import folders
from filterd.importers.folder_roles import special_use
from filterd.importers.folders import MailFile, mailbox_name
from filterd.importers.label_names import LabelNames
from filterd.importers.skipped import Cause, Skipped, shown
from filterd.names import loose_name

_NEVER_A_TEAM = re.compile(r"(?:junk|spam|trash|deleted|sent|drafts?)(?: ?(?:e ?)?mail| items| messages)?")
_NOT_SPAM = re.compile(r"\b(?:not?|non|kein|false|ham|good|rescued)(?:\b|spam|junk|pos)")
_DATED = re.compile(r"(?:\.\d+)+\Z")


def read_label_folders(parent: Path, names: LabelNames, skipped: Skipped) -> list[tuple[str, MailFile]]:
    """Each file to read, with its label."""
    try:
        mailboxes = _labelled_mailboxes(parent, names, skipped)
        files = [(label, file) for label, path in mailboxes for file in _files(path, label, names, skipped, set())]
    except OSError as error:
        raise InvalidInputError(f"{str(error.filename or parent)!r}: {error.strerror}") from error
    if not files:
        raise InvalidInputError(f"{str(parent)!r}: no subfolder or mbox file in it is named for a label and holds mail")
    return files


def _labelled_mailboxes(parent: Path, names: LabelNames, skipped: Skipped) -> list[tuple[str, Path]]:
    mailboxes, unknown = sorted(path for path in parent.iterdir() if _is_mailbox(path)), []
    labelled = []
    for path in mailboxes:
        name = mailbox_name(path)
        label, cause = _label(name, names) if folders.has_mail(path) else ("", Cause.EMPTY)
        if cause:
            skipped.add(cause, repr(name))
        else:
            labelled.append((label, path))
        if cause is Cause.UNKNOWN_LABEL:
            unknown.append(name)
    names.check_unknown(repr(str(parent)), unknown)
    loose = {file.path for file in folders.list_folder(parent, Skipped()).files}.difference(mailboxes)
    if loose:
        skipped.add(Cause.NO_LABEL, f"{shown(parent)} itself, with {counted(len(loose), 'file')}")
    return labelled


def _label(name: str, names: LabelNames) -> tuple[str, Cause | None]:
    """A mailbox's label, or why it is skipped. Maildir++ keeps a subfolder beside its parent, as in `.Billing.2026`."""
    steps = name.split(".")
    if _NEVER_A_TEAM.fullmatch(loose_name(steps[0])) or (special_use(steps[0]) and not names.find(name)):
        own = names.find(name) or (names.find_or_add if steps[0].lower() == "spam" else names.find)(steps[0])
        if (own or "").lower() not in ("ham", "spam"):
            return "", Cause.SPECIAL_FOLDER
    for depth in range(len(steps), 0, -1):
        if known := names.find(".".join(steps[:depth])):
            return known, next(filter(None, (_why_skipped(step, known, names) for step in steps[depth:])), None)
    added = names.find_or_add(_DATED.sub("", name))
    return (added, None) if added else ("", Cause.UNKNOWN_LABEL)


def _why_skipped(subfolder: str, label: str, names: LabelNames) -> Cause | None:
    named_for, use = names.find(subfolder), special_use(subfolder, anywhere=True)
    if use and (use, label.lower()) != ("junk", "spam"):
        return Cause.SPECIAL_FOLDER
    if label.lower() == "spam" and _NOT_SPAM.search(loose_name(subfolder)):
        return Cause.OTHER_LABEL
    return Cause.OTHER_LABEL if named_for not in (None, label) else None


def _files(mailbox: Path, label: str, names: LabelNames, skipped: Skipped, seen: set[Path]) -> Iterator[MailFile]:
    if not mailbox.is_dir():
        yield MailFile(mailbox)
        return
    if mailbox.resolve() in seen:  # A symbolic link can lead back up the tree.
        return
    seen.add(mailbox.resolve())

    def is_wanted(path: Path) -> bool:
        causes = (_why_skipped(step, label, names) for step in mailbox_name(path).split("."))
        if cause := next(filter(None, causes), None):
            skipped.add(cause, shown(path))
        return not cause

    files, subfolders = folders.list_folder(mailbox, skipped)
    yield from (file for file in files if file.maildir or not folders.is_mbox_file(file.path) or is_wanted(file.path))
    for subfolder in filter(is_wanted, subfolders):
        yield from _files(subfolder, label, names, skipped, seen)


def _is_mailbox(path: Path) -> bool:
    if path.name.startswith("."):
        return folders.is_maildir(path)
    if path.is_dir():
        return not (path.name in folders.MAILDIR_PARTS and (path.parent / "cur").is_dir())
    return folders.is_mbox_file(path)
