"""TLS 1.2 or later, for the doors and for the next hop. A file that cannot be used raises InvalidInputError."""

import ssl
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NoReturn

from filterd.addresses import Address, UnixAddress
from filterd.config.doors import RelayConfig, TlsDoorConfig
from filterd.errors import InvalidInputError


def server_context(door: str, config: TlsDoorConfig) -> ssl.SSLContext | None:
    """None if the door has no certificate."""
    if not (certificate := config.tls_certificate):
        return None
    key = config.tls_key or certificate
    _require_readable(f"{door}.tls_certificate", certificate)
    _require_readable(f"{door}.tls_key", key)

    def refuse_passphrase() -> NoReturn:  # OpenSSL would ask for it at the terminal.
        raise InvalidInputError(f"{door}.tls_key: {key} has a passphrase, which a daemon cannot type")

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(certificate, key, refuse_passphrase)
    except OSError as error:
        cause = f"{certificate} and {key} are not a PEM certificate and its key ({explain(error)})"
        raise InvalidInputError(f"{door}.tls_certificate: {cause}") from None
    return context


class HopTls:
    """A door's TLS policy for its next hop: when TLS is required, and which authorities are trusted."""

    def __init__(self, door: str, config: RelayConfig) -> None:
        self._policy = config.next_hop_tls
        self._own_authorities = None
        if path := config.next_hop_ca:
            _require_readable(f"{door}.next_hop_ca", path)
            try:
                self._own_authorities = _client_context(path)
            except OSError:
                raise InvalidInputError(f"{door}.next_hop_ca: {path} holds no PEM certificate") from None

    def required_for(self, address: Address, peer: Any) -> ssl.SSLContext | None:
        """None if plaintext will do. It goes by the socket's `peer`, since a host name may resolve to anywhere."""
        if self._policy == "never" or (self._policy == "auto" and is_on_this_machine(address, peer)):
            return None
        return self._own_authorities or _system_authorities()


def is_on_this_machine(address: Address, peer: Any) -> bool:
    return isinstance(address, UnixAddress) or (peer is not None and ip_address(peer[0]).is_loopback)


def explain(error: OSError) -> str:
    """Why TLS failed, without OpenSSL's codes and line numbers."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError):
        return (error.reason or "unreadable").lower().replace("_", " ")
    return str(error) or "the connection was closed"


@cache
def _system_authorities() -> ssl.SSLContext:
    """The system's authorities, read on first use. They are slow to load, and most next hops are on this machine."""
    return _client_context(None)


def _client_context(authorities: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=authorities)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context


def _require_readable(key: str, path: Path) -> None:
    try:
        path.open("rb").close()
    except OSError as error:
        raise InvalidInputError(f"{key}: cannot read {path}: {error.strerror}") from None
