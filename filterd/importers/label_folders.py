"""Lists a folder that holds a mailbox for each label. One InvalidInputError lists every name that is no label."""

import re
from pathlib import Path

from filterd.errors import InvalidInputError
from filterd.importers.label_names import LabelNames, loose_name

_MAILDIR_PARTS = ("cur", "new", "tmp")
_AROUND_NAME = re.compile(r"\A\.?(?:inbox\.(?!mbo?x\Z))?|\.mbo?x\Z", re.IGNORECASE)
# A mail reader's own folders are skipped, unless their label is ham or spam.
_SPECIAL_USE = re.compile(r"(?:junk|spam|trash|deleted|sent|drafts?)(?: ?(?:e ?)?mail| items| messages)?(?:\..*)?")


def read_label_folders(parent: Path, names: LabelNames) -> tuple[list[tuple[str, Path]], list[str]]:
    """Each mailbox to teach, with its label, and the names of those that were skipped."""
    taught, skipped, unknown = [], [], []
    for name, mailbox, has_mail in _mailboxes(parent):
        label = names.find(name)
        if not has_mail or (_SPECIAL_USE.fullmatch(loose_name(name)) and label not in ("ham", "spam")):
            skipped.append(name)
        elif label:
            taught.append((label, mailbox))
        else:
            unknown.append(name)
    if unknown and not names.skip_unknown:
        raise names.unknown(repr(str(parent)), unknown)
    if not taught:
        raise InvalidInputError(f"{str(parent)!r}: no subfolder or mbox file in it is named for a label and holds mail")
    return taught, skipped + unknown


def _mailboxes(parent: Path) -> list[tuple[str, Path, bool]]:
    try:
        found = filter(_is_mailbox, sorted(parent.iterdir()))
        return [(_AROUND_NAME.sub("", path.name), _contents(path), _has_mail(path)) for path in found]
    except OSError as error:
        raise InvalidInputError(f"{str(error.filename or parent)!r}: {error.strerror}") from error


def _is_mailbox(path: Path) -> bool:
    if path.name.startswith("."):
        return (path / "cur").is_dir() or (path / "new").is_dir()
    if path.is_dir():
        return not (path.name in _MAILDIR_PARTS and (path.parent / "cur").is_dir())
    if path.suffix or not path.is_file():
        return path.suffix.lower() in (".mbox", ".mbx")
    with path.open("rb") as file:  # Thunderbird's mbox files have no suffix.
        return file.read(5) == b"From "


def _contents(mailbox: Path) -> Path:
    """Apple Mail exports a folder that holds the mbox and a binary table of contents."""
    return mailbox / "mbox" if (mailbox / "table_of_contents").is_file() else mailbox


def _has_mail(mailbox: Path) -> bool:
    if not mailbox.is_dir():
        return mailbox.stat().st_size > 0
    folders = [mailbox / part for part in ("cur", "new") if (mailbox / part).is_dir()] or [mailbox]
    return any(not path.name.startswith(".") for folder in folders for path in folder.iterdir())
