"""The SMTP and LMTP door. A client that is turned away gets a 421, so its mail waits and does not bounce."""

import os
import socket
import zlib
from collections.abc import Awaitable, Callable
from typing import Literal

from filterd.addresses import MaildirHop
from filterd.config.doors import RelayConfig
from filterd.mail.message import Envelope
from filterd.protocols import admission
from filterd.protocols.connection import Connection
from filterd.protocols.door import Door
from filterd.protocols.relay.maildir import Maildir
from filterd.protocols.relay.relay import Relay
from filterd.protocols.smtp.passage import Filtered, Refusal, Route
from filterd.protocols.smtp.session import Session, SessionSettings
from filterd.protocols.tls import HopTls, server_context
from filterd.protocols.wire.replies import Reply

_TURNED_AWAY = {
    "not_allowed": Reply(421, "4.7.1 This client is not on the allow list"),
    "too_many_connections": Reply(421, "4.3.2 Too many connections, try again later"),
}


class MailDoor(Door):
    _settings: SessionSettings

    def __init__(
        self,
        name: str,
        config: RelayConfig,
        *,
        max_message_size: int,
        filter_message: Callable[[bytes, Envelope], Awaitable[Filtered]],
        count_refusal: Callable[[Refusal], None],
    ) -> None:
        super().__init__(name, config, count_refusal)
        self._protocol: Literal["smtp", "lmtp"] = "lmtp" if name == "lmtp" else "smtp"
        self._config = config
        self._tls = server_context(name, config)
        self._hop_tls = HopTls(name, config)
        self._max_message_size = max_message_size
        self._filter_message = filter_message
        self._count_refusal = count_refusal

    async def start(self, listener: socket.socket) -> None:
        hostname = socket.gethostname()
        greeting = f"{hostname} {'LMTP' if self._protocol == 'lmtp' else 'ESMTP'} filterd {_fingerprint(listener)}"
        config, hop = self._config, self._config.next_hop
        assert hop
        destination = Maildir(hop.path) if isinstance(hop, MaildirHop) else Relay(hop, self._hop_tls, greeting)
        route = Route(self._filter_message, destination, str(hop), config.next_hop_timeout, self._count_refusal)
        self._settings = SessionSettings(self._protocol, hostname, greeting, self._max_message_size, route, self._tls)
        await super().start(listener)

    async def drain(self, timeout: float) -> None:
        await super().drain(timeout)
        self._settings.route.destination.close()

    async def serve(self, client: Connection) -> None:
        await Session(self._settings, client).converse(until=lambda: self.is_draining)

    def refusal(self, reason: admission.Refusal) -> bytes:
        return bytes(_TURNED_AWAY[reason])


def _fingerprint(listener: socket.socket) -> str:
    """The same in all workers that share the listener, so that each knows a next hop that leads back to any of them."""
    identity = (listener.getsockname(), os.fstat(listener.fileno()).st_ino)
    return f"{zlib.crc32(repr(identity).encode()):08x}"
