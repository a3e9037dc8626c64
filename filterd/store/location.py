"""Finds the configured store: the one at `store.url`, or else the embedded Redis, a private server in the data folder.

The first to need it starts it, and the last to leave stops it. Three file locks decide that, so nothing is left to
clean up after a crash: `turn` is held while starting or stopping, `users` by all who need the server, and `alive`
by the server itself. A server that cannot be started raises StoreError, with the end of its log.
"""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from filterd.addresses import without_password
from filterd.config.schema import Config
from filterd.errors import StoreError
from filterd.store.connection import Store

START_TIMEOUT = 300  # A full store takes a while to load.
MAX_SOCKET_PATH = 100  # The kernel's limit, with a little to spare.
NICER_BY = 5  # Redis forks to rewrite its file. At normal priority, that child takes half of a worker's core.
SOCKET, LOG = "redis.sock", "redis.log"
SETTINGS = {
    "port": "0",
    "unixsocket": SOCKET,
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",  # A lesson is on disk before it is acknowledged.
    "save": "",
    "rdbcompression": "no",  # Excerpts are compressed already, and trying again is most of a rewrite's time.
    "maxmemory-policy": "noeviction",
}
INSTALL = "brew install redis" if sys.platform == "darwin" else "apt-get install redis-server (or: dnf install valkey)"


class EmbeddedRedis:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._folder = data_dir / "redis"
        self._socket = self._folder / SOCKET
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def url(self) -> str:
        return f"unix://{quote(str(self._socket))}"

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            try:
                self._make_folder()
                self._shorten_socket_path(cleanup)
                with self._open("turn.lock") as turn:
                    fcntl.flock(turn, fcntl.LOCK_EX)
                    self._users = cleanup.enter_context(self._open("users.lock"))
                    fcntl.flock(self._users, fcntl.LOCK_SH)
            except OSError as error:
                raise StoreError(f"cannot use the data_dir {self._data_dir}: {error.strerror}") from None
            cleanup.callback(self._stop_if_last)
            self.start()
            self._wait_until_loaded()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start(self) -> bool:
        """Starts the server unless it is running, and says whether it did."""
        if self._process:
            self._process.poll()
        with self._open("alive.lock") as alive:
            if not _try_lock(alive):
                return False
            program = shutil.which("redis-server") or shutil.which("valkey-server")
            if not program:
                raise StoreError(f"no redis-server or valkey-server on PATH: run `{INSTALL}`, or set store.url")
            options = [word for name, value in SETTINGS.items() for word in (f"--{name}", value)]
            with self._open(LOG, os.O_WRONLY | os.O_TRUNC) as log:
                self._process = subprocess.Popen(
                    [program, *options],
                    cwd=self._folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[alive.fileno()],
                    # Ctrl-C must not stop Redis. A new session would do, but Linux shares out the CPU by session.
                    process_group=0,
                    umask=0o077,
                    **self._owner(),
                )
            with suppress(PermissionError):  # In a container, root may lack that right over another user's process.
                os.setpriority(os.PRIO_PROCESS, self._process.pid, os.getpriority(os.PRIO_PROCESS, 0) + NICER_BY)
            return True

    def last_log_line(self) -> str:
        """The last line of the server's log."""
        return (self._folder / LOG).read_text(errors="replace").strip().rpartition("\n")[2]

    def _make_folder(self) -> None:
        self._data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self._folder.mkdir(mode=0o700)
            if owner := self._owner():
                os.chown(self._folder, owner["user"], owner["group"], follow_symlinks=False)

    def _shorten_socket_path(self, cleanup: ExitStack) -> None:
        if len(os.fsencode(self._socket)) > MAX_SOCKET_PATH:
            link = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="filterd-", dir="/tmp"))) / "redis"
            link.symlink_to(self._folder)
            self._socket = link / SOCKET

    def _owner(self) -> dict[str, Any]:
        """A command run by root must leave files that the service's own user can open."""
        status = self._data_dir.stat()
        if os.geteuid() != 0 or status.st_uid == 0:
            return {}
        return {"user": status.st_uid, "group": status.st_gid, "extra_groups": []}

    def _wait_until_loaded(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while self._ask(b"PING") != b"+PONG":
            if self._process and self._process.poll() is not None:
                raise StoreError(f"the embedded Redis in {self._folder} did not start: {self.last_log_line()}")
            if time.monotonic() > deadline:
                raise StoreError(f"the embedded Redis does not answer on {self._folder / SOCKET}")
            if not self._process:
                self.start()
            time.sleep(0.005)

    def _stop_if_last(self) -> None:
        with suppress(FileNotFoundError), self._open("turn.lock") as turn, self._open("alive.lock") as alive:
            fcntl.flock(turn, fcntl.LOCK_EX)
            if _try_lock(self._users):
                if (reply := self._ask(b"SHUTDOWN")) == b"":
                    fcntl.flock(alive, fcntl.LOCK_EX)
                if self._process and not reply:
                    self._process.terminate()  # After an early Ctrl-C, it has no socket yet to be asked through.
                    self._process.wait()
            fcntl.flock(self._users, fcntl.LOCK_UN)

    def _ask(self, command: bytes) -> bytes | None:
        with suppress(OSError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(10)
            connection.connect(str(self._socket))
            connection.sendall(command + b"\r\n")
            return connection.recv(256).strip()
        return None

    def _open(self, name: str, flags: int = os.O_RDONLY) -> FileIO:
        descriptor = os.open(self._folder / name, flags | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        if owner := self._owner():
            os.fchown(descriptor, owner["user"], owner["group"])
        return FileIO(descriptor)


def _try_lock(file: FileIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Location(NamedTuple):
    """Where a store is. Its `name` is safe to show, since it holds no password."""

    url: str
    name: str
    embedded: EmbeddedRedis | None = None

    def connect(self) -> Store:
        return Store(self.url, self.name)


@contextmanager
def locate_store(config: Config) -> Iterator[Location]:
    """The embedded server runs for at least as long as the block."""
    if url := config.store.url.get_secret_value():
        yield Location(url, without_password(url))
    else:
        with EmbeddedRedis(config.data_dir) as embedded:
            yield Location(embedded.url, f"embedded, in {config.data_dir}", embedded)
