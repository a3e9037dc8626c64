"""Resolves host names, to compare addresses without connecting. A name that does not resolve has no address."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address

from filterd.addresses import Address, TcpAddress

Ip = IPv4Address | IPv6Address


def addresses_of(host: str) -> set[Ip]:
    """
    >>> addresses_of("127.1") == addresses_of("::ffff:127.0.0.1") == {ip_address("127.0.0.1")}
    True
    """
    try:
        found = {ip_address(entry[4][0]) for entry in socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)}
    except (OSError, UnicodeError):
        return set()
    return {ip.ipv4_mapped or ip if isinstance(ip, IPv6Address) else ip for ip in found}


def is_loopback(host: str) -> bool:
    found = addresses_of(host)
    return bool(found) and all(ip.is_loopback for ip in found)


def reaches(target: Address, listener: Address) -> bool:
    """Whether a connection to `target` would arrive at a socket that is bound to `listener`."""
    if not (isinstance(target, TcpAddress) and isinstance(listener, TcpAddress)):
        return target == listener
    return target.port == listener.port and any(
        _accepts(bound, ip) for bound in addresses_of(listener.host) for ip in addresses_of(target.host)
    )


def _accepts(bound: Ip, ip: Ip) -> bool:
    if ip.is_unspecified:
        ip = ip_address("127.0.0.1" if ip.version == 4 else "::1")
    # A listener on [::] accepts IPv4 too.
    return ip.version <= bound.version and _is_local(ip) if bound.is_unspecified else ip == bound


def _is_local(ip: Ip) -> bool:
    try:
        with socket.socket(socket.AF_INET if ip.version == 4 else socket.AF_INET6) as probe:
            probe.bind((str(ip), 0))
    except OSError:
        return False
    return True
