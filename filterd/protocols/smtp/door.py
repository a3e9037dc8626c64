"""The SMTP, LMTP and submission doors. A client that is turned away gets a 421, so its mail waits and never bounces."""

import os
import socket
import zlib
from collections.abc import Awaitable, Callable
from functools import partial

from filterd.addresses import MaildirHop
from filterd.config.doors import RelayConfig
from filterd.engine import Engine
from filterd.mail.message import Envelope
from filterd.protocols import door
from filterd.protocols.connection import Connection
from filterd.protocols.door import Door
from filterd.protocols.pipeline import Pipeline
from filterd.protocols.relay.maildir import Maildir
from filterd.protocols.relay.relay import Relay
from filterd.protocols.smtp.replies import Reply
from filterd.protocols.smtp.server import SmtpServer
from filterd.protocols.smtp.transaction import Filtered, MailSettings, Refusal
from filterd.protocols.tls import HopTls, server_context

_TURNED_AWAY = {
    "not_allowed": Reply(421, "4.7.1 This client is not on the allow list"),
    "too_many_connections": Reply(421, "4.3.2 Too many connections, try again later"),
}


class MailDoor(Door):
    _settings: MailSettings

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
        assert config.next_hop
        self._hop, self._hop_tls = config.next_hop, HopTls(name, config)
        self._make_settings = partial(
            MailSettings,
            protocol="lmtp" if name == "lmtp" else "smtp",
            tls=server_context(name, config),
            max_message_size=max_message_size,
            filter_message=filter_message,
            count_refusal=count_refusal,
            next_hop_name=str(config.next_hop),
            next_hop_timeout=config.next_hop_timeout,
        )

    async def start(self, listener: socket.socket) -> None:
        hop, hostname = self._hop, socket.gethostname()
        banner = f"{'LMTP' if self.name == 'lmtp' else 'ESMTP'} filterd {_fingerprint(listener)}"
        greeting = f"{hostname} {banner}"
        destination = Maildir(hop.path) if isinstance(hop, MaildirHop) else Relay(hop, self._hop_tls, greeting)
        self._settings = self._make_settings(hostname=hostname, banner=banner, destination=destination)
        await super().start(listener)

    async def drain(self, timeout: float) -> None:
        await super().drain(timeout)
        self._settings.destination.close()

    async def serve(self, connection: Connection) -> None:
        await SmtpServer(self._settings, connection, lambda: self.is_draining).run()

    def refusal(self, reason: door.Refusal) -> bytes:
        return bytes(_TURNED_AWAY[reason])


def relay_pipeline(engine: Engine, name: str) -> Pipeline:
    """Spam is refused only before the queue: a message with a queue id has been accepted, and would bounce."""
    rejects = name == "smtp" and engine.config.smtp.reject_spam
    return Pipeline(engine, name, lambda envelope: rejects and not envelope.queue_id, name == "submission")


def _fingerprint(listener: socket.socket) -> str:
    """Goes in the greeting, where it reveals a next hop that leads back to any worker on this listener."""
    identity = (listener.getsockname(), os.fstat(listener.fileno()).st_ino)
    return f"{zlib.crc32(repr(identity).encode()):08x}"
