"""The listening sockets, which the supervisor binds and all workers share, and the limit on open files."""

import errno
import os
import resource
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from filterd.addresses import Address, TcpAddress
from filterd.config.schema import Config
from filterd.errors import InvalidInputError
from filterd.protocols.door import MAX_REFUSED

SPARE_FILES = 128  # For the listeners, the store's connections, the event loop and the like.


def raise_file_limit(config: Config) -> None:
    """Lets a worker fill every door at once, so that the clients of one door cannot starve another."""
    needed = SPARE_FILES + 4 * config.workers  # A worker inherits pipes to its siblings, old and new during a reload.
    needed += sum(door.max_connections + MAX_REFUSED for door in config.open_doors().values())
    needed += sum(door.max_connections for door in config.open_relays().values())  # To the next hop.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        if soft != resource.RLIM_INFINITY and soft < needed:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
    except (ValueError, OverflowError, OSError):
        raise InvalidInputError(
            f"a worker needs {needed} open files, but the limit is {hard}: "
            "raise it (LimitNOFILE, ulimit -n), or lower a door's max_connections"
        ) from None


def bind_all(config: Config, bound: Mapping[Address, socket.socket] = {}) -> dict[Address, socket.socket]:
    """Reuses the sockets in `bound`, so that no connection is refused during a reload."""
    listeners: dict[Address, socket.socket] = {}
    with ExitStack() as on_failure:
        for name, door in config.open_doors().items():
            assert door.listen
            if door.listen in listeners:
                raise InvalidInputError(f"{name}.listen: another door listens on {door.listen}")
            try:
                listeners[door.listen] = bound.get(door.listen) or on_failure.enter_context(_bind(door.listen))
                if not isinstance(door.listen, TcpAddress):
                    door.listen.path.chmod(int(door.socket_mode, 8))
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
                raise InvalidInputError(f"{name}.listen: cannot listen on {door.listen}: {cause}") from None
        on_failure.pop_all()
    return listeners


def _bind(address: Address) -> socket.socket:
    if isinstance(address, TcpAddress):
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        where = address.host, address.port
        return socket.create_server(where, family=family, backlog=socket.SOMAXCONN, dualstack_ipv6=address.host == "::")
    _remove_if_stale(address.path)
    umask = os.umask(0o177)  # Nobody else may connect until socket_mode is applied.
    try:
        return socket.create_server(str(address.path), family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
    finally:
        os.umask(umask)


def _remove_if_stale(path: Path) -> None:
    with socket.socket(socket.AF_UNIX) as probe:
        if path.is_socket() and probe.connect_ex(str(path)) == errno.ECONNREFUSED:
            path.unlink()
