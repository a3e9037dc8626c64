"""Checks that the spool is private and usable, and that its reports are being learned."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filterd.doctor.account import Account
from filterd.doctor.result import Result, failure, ok, warning
from filterd.importers.spool import is_draft

MAX_WAIT_SECONDS = 300
MODE = 0o3733


def check_spool(folder: Path | None, account: Account) -> Iterator[Result]:
    if not folder:
        return
    if not (account.can_access(os.R_OK | os.W_OK | os.X_OK, folder) and folder.is_dir()):
        cure = "run `systemd-tmpfiles --create filterd.conf`, or make it as docs/dovecot.md says"
        yield failure("spool", f"{folder} is not a folder that the user {account.name} can read and write", cure)
        return
    yield _permissions(folder, account)
    yield _backlog(folder)


def _permissions(folder: Path, account: Account) -> Result:
    status = folder.stat()
    mode, cure = stat.S_IMODE(status.st_mode), f"chown {account.name}: {folder} && chmod {MODE:o} {folder}"
    if mode & stat.S_IROTH:
        return failure("spool", f"every user can list {folder}", cure)
    if not mode & (stat.S_IWGRP | stat.S_IWOTH):
        return warning("spool", f"only its owner can leave reports in {folder}", cure)
    if not mode & stat.S_ISVTX:
        return failure("spool", f"users can remove each other's reports from {folder}", cure)
    if not mode & stat.S_ISGID or (
        account.uid and (status.st_uid != account.uid or status.st_gid not in account.groups)
    ):
        return failure("spool", f"{folder} does not give its reports to the user {account.name}", cure)
    if mode & stat.S_IWOTH and all(above.stat().st_mode & stat.S_IXOTH for above in folder.parents):
        cure = "put it in a folder of mode 710 and group filterd-report"
        return failure("spool", f"every user can teach in any name, by leaving a file in {folder}", cure)
    return ok("spool", f"{folder} has mode {mode:o}")


def _backlog(folder: Path) -> Result:
    ages = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            ages += [] if is_draft(path.name) else [time.time() - path.lstat().st_mtime]
    found = f"reports waiting: {len(ages)}"
    if max(ages, default=0) < MAX_WAIT_SECONDS:
        return ok("spool backlog", found)
    cure = "start filterd; if it runs, look for a freeze, a store that is away, or a user past learning.rate_limit"
    return warning("spool backlog", f"{found}, the oldest for {max(ages) / 60:.0f} minutes", cure)
