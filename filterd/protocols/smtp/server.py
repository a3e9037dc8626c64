"""One client's SMTP (RFC 5321) or LMTP (RFC 2033) session, on aiosmtpd.

aiosmtpd runs the command loop, and answers HELO, NOOP, RSET and what it does not know. The rest is replaced:
- It offers neither PIPELINING nor DSN, its MAIL and RCPT rewrite addresses, and its DATA refuses long lines.
- It would cancel a delivery when the client disconnects, and count a wait for the next hop as idling. So it reads and
  writes the door's connection, and not a stream of its own. That relies on its internals, so its version is pinned.

A command that is malformed, out of order or past a limit raises RefusalError, whose reply the client gets. An
unforeseen error, a silent client and a shutdown each end the session with a 421.
"""

import asyncio
import logging
import re
import ssl
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from aiosmtpd.smtp import SMTP, Session

from filterd.errors import describe
from filterd.protocols.connection import Connection
from filterd.protocols.door import client_name
from filterd.protocols.smtp import xforward
from filterd.protocols.smtp.dots import MessageDecoder
from filterd.protocols.smtp.paths import parse_recipient, parse_sender
from filterd.protocols.smtp.replies import RefusalError, Reply
from filterd.protocols.smtp.text import printable
from filterd.protocols.smtp.transaction import MailSettings, Transaction, one_reply
from filterd.protocols.tls import explain

MAX_COMMAND_LENGTH = 16 * 1024
MAX_HELD_REPLIES = 20
MAX_RECIPIENTS = 1000

_HELLOS = {"smtp": ("EHLO", "HELO"), "lmtp": ("LHLO",)}
_COMMANDS = ("STARTTLS", "XFORWARD", "MAIL", "RCPT", "DATA", "RSET", "NOOP", "VRFY", "QUIT")
_EXTENSIONS = ("PIPELINING", "8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES")
_SHUTTING_DOWN = Reply(421, "4.3.2 Shutting down, try again later")  # RFC 5321 section 3.8
# aiosmtpd's replies lack enhanced status codes (RFC 2034).
_REWORDED = {
    re.compile("250 OK"): "250 2.0.0 Ok",
    re.compile('500 Error: command "(.{0,100}).*" not recognized'): r'500 5.5.1 Unknown command "\1"',
    re.compile("501 (Syntax: .*)"): r"501 5.5.4 \1",
}

log = logging.getLogger(__name__)
logging.getLogger("mail.log").setLevel(logging.CRITICAL)  # aiosmtpd would log every command, addresses and all.


class SmtpServer(SMTP):
    command_size_limit = MAX_COMMAND_LENGTH
    command_size_limits = defaultdict(lambda: MAX_COMMAND_LENGTH)  # noqa: RUF012
    session: Session

    def __init__(self, settings: MailSettings, connection: Connection, is_draining: Callable[[], bool]) -> None:
        self._settings = settings
        self._connection = connection
        self._is_draining = is_draining
        self._held: list[bytes] = []
        self._forwarded: dict[str, str] = {}
        self._transaction: Transaction | None = None
        self._deferral: Reply | None = None
        super().__init__(
            handler=None,
            hostname=settings.hostname,
            ident=settings.banner,
            enable_SMTPUTF8=True,
            loop=asyncio.get_running_loop(),
        )
        self.session, self.transport = Session(self.loop), connection.transport
        stream: Any = SimpleNamespace(readuntil=self._read_command, close=lambda: None)  # The door closes the socket.
        self._reader = self._writer = stream

    def __dir__(self) -> list[str]:
        """aiosmtpd finds its commands with `dir`, so this leaves out its AUTH, EXPN and HELP."""
        return [f"smtp_{command}" for command in (*_HELLOS[self._settings.protocol], *_COMMANDS)]

    async def run(self) -> None:
        try:
            await self._handle_client()
        except asyncio.CancelledError:
            self._hang_up(_SHUTTING_DOWN)
            raise
        finally:
            self._set_rset_state()
            vars(self).clear()  # aiosmtpd's tables refer back to the server, and a worker seldom collects cycles.

    async def smtp_EHLO(self, hostname: str | None) -> None:
        if not hostname:
            raise RefusalError(501, "5.5.4 A hello takes the client's name")
        self.session.host_name = hostname
        self._set_rset_state()
        tls = ["STARTTLS"] if self._settings.tls and not self._connection.is_encrypted else []
        extensions = [*_EXTENSIONS, *tls, f"SIZE {self._settings.max_message_size}", xforward.EXTENSION]
        await self._reply(Reply(250, "\n".join([self.hostname, *extensions])))

    smtp_LHLO = smtp_EHLO

    async def smtp_STARTTLS(self, arg: str | None) -> None:
        connection, client = self._connection, client_name(self._connection.peer)
        if not self._settings.tls:
            raise RefusalError(502, "5.5.1 This listener has no certificate")
        if connection.is_encrypted:
            raise RefusalError(503, "5.5.1 TLS is already in use")
        if arg:
            raise RefusalError(501, "5.5.4 STARTTLS takes no parameter")
        # All that came in plaintext is forgotten, and nothing is awaited before the handshake (RFC 3207 section 4.2).
        self.session.host_name, connection.is_busy = None, False
        self._set_rset_state()
        connection.write(self._take_held() + bytes(Reply(220, "2.0.0 Ready to start TLS")))
        try:
            await connection.start_tls(
                self._settings.tls, server_side=True, ssl_handshake_timeout=connection.idle_timeout
            )
        except OSError as error:
            log.warning("TLS with %s failed: %s", client, explain(error))
            raise ConnectionResetError from None
        self.transport = connection.transport

    async def smtp_XFORWARD(self, arg: str | None) -> None:
        self._require_no_transaction()
        self._forwarded |= xforward.parse_attributes(arg or "")
        await self._reply(Reply(250, "2.0.0 Ok"), may_wait=True)

    async def smtp_MAIL(self, arg: str | None) -> None:
        if not self.session.host_name:
            raise RefusalError(503, f"5.5.1 Send {_HELLOS[self._settings.protocol][0]} first")
        self._require_no_transaction()
        forwarded = self._forwarded
        self._set_rset_state()
        sender = parse_sender(arg or "")
        if sender.declared_size > self._settings.max_message_size:
            raise RefusalError(*self._refuse_size())
        self._transaction = Transaction(self._settings, sender, forwarded)
        reply = await self._transaction.begin()
        if not reply.accepted:
            self._set_rset_state()
            self._deferral = reply if reply.deferred else None
        await self._reply(reply, may_wait=True)

    async def smtp_RCPT(self, arg: str | None) -> None:
        transaction = self._require_transaction()
        recipient = parse_recipient(arg or "")
        # SMTP has one reply to a message, which cannot pass on an LMTP hop's different replies for several recipients.
        takes_one = self._settings.protocol == "smtp" and self._settings.destination.answers_each_recipient
        if len(transaction.recipients) >= (1 if takes_one else MAX_RECIPIENTS):
            raise RefusalError(452, "4.5.3 Too many recipients")  # RFC 5321 section 4.5.3.1.10
        await self._reply(await transaction.add_recipient(recipient), may_wait=True)

    async def smtp_RSET(self, arg: str | None) -> None:
        """aiosmtpd would refuse an argument, and a client that pipelines would then send to the old recipients."""
        await super().smtp_RSET("")

    async def smtp_DATA(self, arg: str | None) -> None:
        transaction = self._require_transaction()
        if transaction.fault:
            raise RefusalError(*transaction.fault)
        if not transaction.recipients:
            raise RefusalError(503, "5.5.1 No valid recipients")  # RFC 2033 section 4.2
        await self._reply(Reply(354, "End data with <CR><LF>.<CR><LF>"))
        replies = await self._receive_and_deliver(transaction)
        self._set_rset_state()
        if self._settings.protocol == "smtp":
            replies = [one_reply(replies)]
        await self._reply(*replies)

    async def smtp_VRFY(self, arg: str | None) -> None:
        await self._reply(Reply(252, "2.0.0 Send the mail, and the next hop will say"))  # RFC 5321 section 3.5.3

    async def smtp_QUIT(self, arg: str | None) -> None:
        self._hang_up(Reply(221, "2.0.0 Bye"))

    async def _receive_and_deliver(self, transaction: Transaction) -> list[Reply]:
        decoder = MessageDecoder(self._settings.max_message_size)
        while (following := decoder.feed(await self._receive())) is None:
            pass
        self._connection.unread[:0] = following
        if (message := decoder.message) is None:
            return [self._refuse_size()] * len(transaction.recipients)
        return await transaction.deliver(message)

    def _refuse_size(self) -> Reply:
        self._settings.count_refusal("too_large")
        return Reply(552, f"5.3.4 The message is larger than {self._settings.max_message_size} bytes")  # RFC 1870

    def _require_transaction(self) -> Transaction:
        if self._transaction:
            return self._transaction
        # The commands that were pipelined behind a deferred MAIL must not look like a reason to bounce.
        raise RefusalError(*(self._deferral or Reply(503, "5.5.1 Send MAIL first")))

    def _require_no_transaction(self) -> None:
        if self._transaction:
            raise RefusalError(503, "5.5.1 A transaction is under way")

    async def _read_command(self) -> bytes:
        """A command that is too long is read to its end, and then refused."""
        connection, dropped = self._connection, 0
        connection.is_busy = self._transaction is not None
        if self._is_draining() and not connection.is_busy:
            self._hang_up(_SHUTTING_DOWN)
        if not self.transport or self.transport.is_closing():
            raise ConnectionResetError
        while not (end := connection.unread.find(b"\n") + 1):
            if len(connection.unread) > MAX_COMMAND_LENGTH:
                dropped += len(connection.take(len(connection.unread)))
            if self._held:
                await self._reply()
            elif not await connection.wait_for_more():
                raise ConnectionResetError
        connection.is_busy, line = True, connection.take(end)
        if dropped + end > MAX_COMMAND_LENGTH:
            raise RefusalError(500, "5.5.2 The command is too long")
        # aiosmtpd hangs up after five unknown commands, but would not count these among them.
        return line if line.strip() and line.partition(b" ")[0].isascii() else b"?\r\n"

    async def _receive(self) -> bytes:
        if not (data := await self._connection.receive()):
            raise ConnectionResetError
        return data

    async def _reply(self, *replies: Reply, may_wait: bool = False) -> None:
        """Replies that `may_wait` are sent together, once the pipelined commands run out (RFC 2920 section 3.2)."""
        self._held += map(bytes, replies)
        if not may_wait or len(self._held) >= MAX_HELD_REPLIES:
            await self._connection.send(self._take_held())

    def _take_held(self) -> bytes:
        held, self._held = self._held, []
        return b"".join(held)

    def _hang_up(self, reply: Reply) -> None:
        """It does not wait for a client that is slow to read. aiosmtpd's loop ends when it has no transport."""
        with suppress(ConnectionError):
            self._connection.write(self._take_held() + bytes(reply))
        self.transport = None

    # aiosmtpd calls the rest.

    async def push(self, status: Any) -> None:
        """Sends the held replies, and any line of aiosmtpd's own, which may quote the client."""
        if line := printable(status):
            for pattern, wording in _REWORDED.items():
                if match := pattern.fullmatch(line):
                    line = match.expand(wording)
            self._held.append(f"{line}\r\n".encode())
        if self.transport:
            await self._reply()

    async def handle_exception(self, error: Exception) -> str:
        """aiosmtpd would answer any error with a 500, which bounces the mail. It gets no line of its own to push."""
        if isinstance(error, RefusalError):
            self._held.append(bytes(error.reply))
        elif isinstance(error, ConnectionError | ssl.SSLError):
            self.transport = None
        elif isinstance(error, TimeoutError):
            self._hang_up(Reply(421, "4.4.2 Idle for too long"))  # RFC 5321 section 4.5.3.2.7
        else:
            log.error("a connection ended after %s", describe(error))
            self._hang_up(Reply(421, "4.3.0 Local error in processing, try again later"))
        return ""

    def _set_rset_state(self) -> None:
        """Ends the transaction, as RSET and every hello do (RFC 5321 section 4.1.4)."""
        if self._transaction:
            self._transaction.close()
        self._transaction, self._deferral, self._forwarded = None, None, {}

    def _reset_timeout(self, duration: float | None = None) -> None:
        """The connection keeps the time limits."""
