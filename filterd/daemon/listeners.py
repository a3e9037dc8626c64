"""The listening sockets, which the supervisor binds and all workers share."""

import errno
import os
import socket
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from filterd.addresses import Address, TcpAddress
from filterd.config.schema import Config
from filterd.errors import InvalidInputError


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
