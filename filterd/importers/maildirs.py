"""Finds the Maildirs in a tree, and names each one's owner as their IMAP login would be. It writes nothing."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from publicsuffixlist import PublicSuffixList

from filterd.errors import InvalidInputError
from filterd.importers.folder_roles import role_of
from filterd.names import MAX_AUTHOR

MAX_DEPTH = 6  # Enough for iRedMail's vmail1/DOMAIN/a/n/n/USER.

_IN_A_HOME = ("Maildir", "maildir", ".maildir", "Mail", "mail")
_SIGNS_OF_A_MAILDIR = ("cur", "INBOX/cur", ".INBOX/cur", ".Junk/cur")
_SIGNS_OF_A_HOME = (".profile", ".bashrc", ".bash_profile", ".ssh")
_PRIVATE_DOMAIN = re.compile(r".+\.(?:local|localdomain|lan|internal|corp|home|test|example|invalid)")
_CREATION_TIME = re.compile(r"-\d{4}(?:\.\d\d){5}$")  # iRedMail appends it to a user's folder.


def find_maildirs(root: Path, domains: Collection[str], skipped: Counter[str]) -> dict[str, list[Path]]:
    """Each owner's Maildirs. `root` is a tree of them, one user's home or one Maildir. `domains` are the site's own."""
    top = Path(os.path.normpath(root.absolute()))  # Links stay, since their names may be the domain's or the user's.
    try:
        os.scandir(top).close()
    except OSError as error:
        raise InvalidInputError(f"{str(root)!r}: {error.strerror}") from None
    if _is_maildir(top) and top.name not in _IN_A_HOME and any(map(_is_maildir, top.parents[:2])):
        raise InvalidInputError(f"{str(root)!r} is one folder of a Maildir: give the whole Maildir")
    owners, seen = defaultdict(list), set()
    # A Maildir may have several names, such as in an alias domain. The one that is no symbolic link names its owner.
    found = _search(top, MAX_DEPTH, domains, skipped)
    for maildir in sorted(found, key=lambda path: path.resolve() != top.resolve() / path.relative_to(top)):
        if maildir.resolve() in seen:
            continue
        seen.add(maildir.resolve())
        owner = _owner(maildir, domains)
        if not (0 < len(owner) <= MAX_AUTHOR and owner.isprintable()):
            skipped["bad_owner"] += 1
        elif role_of([owner.partition("@")[0].replace(".", " ")]) == "junk":  # Its inbox holds spam that was read.
            skipped["spam_mailbox"] += 1
        else:
            owners[owner].append(maildir)
    if not owners:
        hint = ": some folders cannot be read, so run this as root" if skipped["unreadable_folder"] else ""
        raise InvalidInputError(f"found no user's Maildir in {str(root)!r}{hint}")
    return dict(sorted(owners.items()))


def _search(folder: Path, depth: int, domains: Collection[str], skipped: Counter[str]) -> Iterator[Path]:
    try:
        names = sorted(child.name for child in folder.iterdir())
    except OSError:
        skipped["unreadable_folder"] += 1
        return
    if _is_maildir(folder):
        yield folder
    elif own := [
        folder / name for name in names if _is_in_a_home(folder / name, domains) and _is_maildir(folder / name)
    ]:
        yield from own
    elif depth == MAX_DEPTH or (depth and not _is_home(folder, names)):  # A home's other folders are no users.
        for child in (folder / name for name in names if not name.startswith(".")):
            if not _is_folder(child):
                continue
            if child.is_symlink() and depth < MAX_DEPTH - 1:  # An admin links domains and users, at the top two levels.
                skipped["link"] += 1
            else:
                yield from _search(child, depth - 1, domains, skipped)
    else:
        skipped["unreadable_folder"] += sum(
            not os.access(folder / name, os.R_OK) for name in _IN_A_HOME if name in names
        )


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises an error where it may not look.


def _is_maildir(folder: Path) -> bool:
    has = [_is_folder(folder / name) for name in ("new", "tmp", *_SIGNS_OF_A_MAILDIR)]
    return (all(has[:2]) or any(has[2:])) and not _is_folder(folder / "cur" / "cur")  # A user may be named cur.


def _is_home(folder: Path, names: Collection[str]) -> bool:
    """A person's home. That of a user such as `vmail` has dot files too, but holds everyone's mail."""
    return any(name in names for name in _SIGNS_OF_A_HOME) and not re.search("mail|vhosts", folder.name)


def _owner(maildir: Path, domains: Collection[str]) -> str:
    """
    >>> [_owner(Path(path), ()) for path in ("/home/Ann/Maildir", "/v/example.org/ann", "/v/ann@example.org/Maildir")]
    ['ann', 'ann@example.org', 'ann@example.org']
    """
    home = maildir.parent if _is_in_a_home(maildir, domains) else maildir
    user = _CREATION_TIME.sub("", home.name)
    # Large sites put levels of one or two characters between the domain and the user.
    above = next((parent.name for parent in home.parents if len(parent.name) > 2), "")
    return (f"{user}@{above}" if "@" not in user and _is_domain(above, domains) else user).strip().lower()


def _is_in_a_home(maildir: Path, domains: Collection[str]) -> bool:
    """DOMAIN/mail is the mailbox of mail@DOMAIN, and USER/mail is that user's."""
    if maildir.name == "mail" and _is_domain(maildir.parent.name, domains):
        return _is_domain(maildir.parent.parent.name, domains)  # A login such as jane.li looks like a domain too.
    return maildir.name in _IN_A_HOME


def _is_domain(name: str, domains: Collection[str]) -> bool:
    name = name.lower()
    is_public = "@" not in name and name.isprintable() and _suffixes().privatesuffix(name)
    return bool(name in domains or is_public or ("@" not in name and _PRIVATE_DOMAIN.fullmatch(name)))


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList(accept_unknown=False, only_icann=True)
