"""The turns of an SMTP or LMTP client: commands and messages in, and replies out. What they mean is not known here.

A client that has left raises ConnectionResetError, and one that is silent TimeoutError.
"""

import logging
import ssl

from filterd.protocols.admission import client_name
from filterd.protocols.connection import Connection
from filterd.protocols.tls import explain
from filterd.protocols.wire.dots import MessageDecoder
from filterd.protocols.wire.replies import RefusalError, Reply
from filterd.protocols.wire.text import to_text

MAX_COMMAND_LENGTH = 16 * 1024
MAX_HELD_REPLIES = 20

log = logging.getLogger(__name__)


class Dialogue:
    def __init__(self, line: Connection) -> None:
        self._line = line
        self._unread = bytearray()
        self._held: list[Reply] = []

    async def read_command(self) -> tuple[str, str]:
        """Its name in capitals, and its argument. One that is too long is read to its end, and raises RefusalError."""
        dropped = 0
        while not (end := self._unread.find(b"\n") + 1):
            if len(self._unread) > MAX_COMMAND_LENGTH:
                dropped += len(self._unread)
                self._unread.clear()
            await self.reply()
            self._unread += await self._receive()
        name, _, argument = self._unread[:end].rstrip(b"\r\n").partition(b" ")
        del self._unread[:end]
        if dropped + end > MAX_COMMAND_LENGTH:
            raise RefusalError(500, "5.5.2 The command is too long")
        return to_text(name.upper()), to_text(argument.strip())

    async def read_message(self, max_size: int) -> bytes | None:
        """None if it was too large."""
        decoder, data = MessageDecoder(max_size), bytes(self._unread)
        while (following := decoder.feed(data or await self._receive())) is None:
            data = b""
        self._unread[:] = following
        return decoder.message

    async def reply(self, *replies: Reply, may_wait: bool = False) -> None:
        """Those that `may_wait` leave together, after the commands that came together (RFC 2920 section 3.2)."""
        self._held += replies
        if self._held and not (may_wait and len(self._held) < MAX_HELD_REPLIES):
            await self._line.send(self._take_held())

    def reply_at_once(self, reply: Reply) -> None:
        """Without waiting for a client that is slow to read."""
        self._held.append(reply)
        self._line.write(self._take_held())

    async def start_tls(self, context: ssl.SSLContext) -> None:
        """Nothing is awaited before the handshake, so no plaintext can pass for a command (RFC 3207 section 4.2)."""
        client = client_name(self._line.peer)
        self.reply_at_once(Reply(220, "2.0.0 Ready to start TLS"))
        self._unread.clear()
        try:
            await self._line.start_tls(context, server_side=True, ssl_handshake_timeout=self._line.idle_timeout)
        except OSError as error:
            log.warning("TLS with %s failed: %s", client, explain(error))
            raise ConnectionResetError from None

    async def _receive(self) -> bytes:
        if not (data := await self._line.receive()):
            raise ConnectionResetError
        return data

    def _take_held(self) -> bytes:
        held, self._held = self._held, []
        return b"".join(map(bytes, held))
