"""Tests file access as the daemon's user. Root would pass every test, so root tests as the owner of data_dir."""

import os
import pwd
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filterd.daemon.readiness import is_writable_folder


class Account(NamedTuple):
    """A Unix user. The first of `groups` is its primary group."""

    name: str
    uid: int
    groups: list[int]

    def can_access(self, mode: int, path: Path) -> bool:
        """Asks the kernel, so that ACLs and the parent folders' permissions count too."""
        with self._as_this_user():
            return os.access(path, mode, effective_ids=True)

    def can_create_in(self, folder: Path) -> bool:
        with self._as_this_user():
            return is_writable_folder(folder)

    @contextmanager
    def _as_this_user(self) -> Iterator[None]:
        with ExitStack() as undo:
            if self.uid != os.geteuid():
                undo.callback(os.setgroups, os.getgroups())
                undo.callback(os.setegid, os.getegid())
                undo.callback(os.seteuid, 0)
                os.setgroups(self.groups)
                os.setegid(self.groups[0])
                os.seteuid(self.uid)
            yield


def service_account(data_dir: Path) -> Account:
    uid, gid = os.geteuid(), os.getegid()
    if uid == 0:
        with suppress(OSError):
            status = data_dir.stat()
            uid, gid = status.st_uid, status.st_gid
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        return Account(str(uid), uid, [gid])
    return Account(user.pw_name, uid, [user.pw_gid, *os.getgrouplist(user.pw_name, user.pw_gid)])
