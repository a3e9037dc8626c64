"""Which clients a door's `allow` lists."""

from functools import lru_cache
from ipaddress import IPv6Address, ip_address
from typing import Any, Literal

from filterd.addresses import UnixAddress
from filterd.config.doors import DoorConfig

Refusal = Literal["not_allowed", "too_many_connections"]


class AllowList:
    """Is asked with a socket's peer name. Every client of a Unix socket is in it, since the file's mode decides.

    >>> loopback = AllowList(DoorConfig())
    >>> ("::ffff:127.0.0.1", 4000) in loopback, ("192.0.2.1", 4000) in loopback
    (True, False)
    """

    def __init__(self, config: DoorConfig) -> None:
        self._config = config
        self._has_host = lru_cache(1024)(self._look_up)

    def __contains__(self, peer: Any) -> bool:
        return self._has_host(peer[0]) if isinstance(peer, tuple) else isinstance(self._config.listen, UnixAddress)

    def _look_up(self, host: str) -> bool:
        address = ip_address(host)
        if isinstance(address, IPv6Address):
            address = address.ipv4_mapped or address  # How a listener on [::] sees an IPv4 client.
        return any(address in network for network in self._config.allow)


def client_name(peer: Any) -> str:
    return str(peer[0]) if isinstance(peer, tuple) else "a local client"
