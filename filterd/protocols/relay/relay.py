"""An SMTP or LMTP server as the next hop, over a pool of connections.

Each step of a transaction is relayed as it comes, and the server's reply is handed back as it is. A server that
gives no usable reply raises DeliveryError or OSError. Only a connection that ended its transaction is used again.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress

from filterd.addresses import ServerHop
from filterd.mail.stamp import Spliced
from filterd.protocols.relay.connection import HopConnection
from filterd.protocols.relay.delivery import DeliveryError, LapsedError
from filterd.protocols.smtp import xforward
from filterd.protocols.smtp.paths import MailPath
from filterd.protocols.smtp.replies import Reply
from filterd.protocols.tls import HopTls

# Short, since each idle connection ties up a process of the next hop, which another worker may be waiting for.
POOL_IDLE_SECONDS = 2.0
# Even a busy connection is renewed, so that a change of the next hop's settings or address takes effect.
POOL_LIFE_SECONDS = 300.0


class Relay:
    def __init__(self, hop: ServerHop, tls: HopTls, own_greeting: str) -> None:
        self.answers_each_recipient = hop.protocol == "lmtp"
        self._hop = hop
        self._tls = tls
        self._own_greeting = own_greeting
        self._idle: dict[HopConnection, asyncio.TimerHandle] = {}

    def new_delivery(self) -> "RelayDelivery":
        return RelayDelivery(self)

    def close(self) -> None:
        for connection in list(self._idle):
            self._retire(connection)

    async def connect(self) -> HopConnection:
        return await HopConnection.open(self._hop, self._tls, self._own_greeting)

    def take_idle(self) -> HopConnection | None:
        """The connection used last, so that the spare ones from a burst of mail expire."""
        if not self._idle:
            return None
        connection, expiry = self._idle.popitem()
        expiry.cancel()
        return connection

    def keep_idle(self, connection: HopConnection) -> None:
        if time.monotonic() - connection.opened_at < POOL_LIFE_SECONDS:
            self._idle[connection] = asyncio.get_running_loop().call_later(POOL_IDLE_SECONDS, self._retire, connection)
        else:
            connection.quit()

    def _retire(self, connection: HopConnection) -> None:
        self._idle.pop(connection).cancel()
        connection.quit()


class RelayDelivery:
    def __init__(self, relay: Relay) -> None:
        self._relay = relay
        self._held: HopConnection | None = None
        self._recipients = 0
        self._sending = False

    async def mail(self, sender: MailPath, forwarded: Mapping[str, str]) -> Reply:
        self._held = self._relay.take_idle()
        if self._held:
            # A pooled connection may be stale or past the server's message limit, so only a new one's refusal counts.
            with suppress(DeliveryError):
                if (reply := await self._begin(sender, forwarded)).accepted:
                    return reply
            self.close()
        self._held = await self._relay.connect()
        return await self._begin(sender, forwarded)

    async def rcpt(self, recipient: MailPath, folder: str = "") -> Reply:
        connection = self._connection
        reply = _decisive(await connection.ask(f"RCPT TO:{recipient.written_for(connection.extensions)}"))
        self._recipients += reply.accepted
        return reply

    async def data(self, message: Spliced) -> AsyncIterator[Reply]:
        try:
            reply = await self._connection.ask("DATA")
        except DeliveryError as error:
            self.close()
            raise LapsedError(str(error)) from error
        if reply.code == 354:
            self._sending = True
            await self._connection.send_message(message)
        elif reply.code < 400:
            raise DeliveryError(f"it answered DATA with {reply.code}")
        for index in range(self._recipients):
            # After the message SMTP has one reply, and LMTP one for each recipient (RFC 2033 section 4.2).
            if self._sending and (index == 0 or self._relay.answers_each_recipient):
                reply = _decisive(await self._connection.read_reply())
            yield reply
        if self._sending:
            self._release()

    async def reset(self) -> None:
        """Keeps the connection if it can, since a server at its connection limit might never accept a second."""
        with suppress(DeliveryError):
            if self._held and (await self._held.ask("RSET")).code == 250:
                self._release()
        self.close()
        self._recipients, self._sending = 0, False

    def close(self) -> None:
        if self._held and self._sending:
            self._held.abort()
        elif self._held:
            self._held.quit()
        self._held = None

    @property
    def _connection(self) -> HopConnection:
        assert self._held, "the transaction has not begun, or is over"
        return self._held

    def _release(self) -> None:
        self._relay.keep_idle(self._connection)
        self._held = None

    async def _begin(self, sender: MailPath, forwarded: Mapping[str, str]) -> Reply:
        """XFORWARD only informs the server's log and headers, so the mail goes on even if that is refused."""
        extensions = self._connection.extensions
        forwarding = xforward.commands(forwarded, offered=extensions.get("XFORWARD", ()))
        return _decisive(await self._connection.ask(*forwarding, f"MAIL FROM:{sender.written_for(extensions)}"))


def _decisive(reply: Reply) -> Reply:
    """Only these accept a sender, a recipient or a message (RFC 5321 section 4.3.2); a 221, say, is a goodbye."""
    if reply.code < 400 and reply.code not in (250, 251, 252):
        raise DeliveryError(f"it gave the unexpected reply {reply.code}")
    return reply
