"""The commands of one client's SMTP (RFC 5321) or LMTP (RFC 2033) session.

A command that is malformed, out of order or past a limit raises RefusalError, whose reply the client gets. An
unforeseen error, a silent client and a shutdown each end the session with a 421.
"""

import asyncio
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from filterd.protocols.connection import Connection
from filterd.protocols.smtp.dialogue import Dialogue
from filterd.protocols.smtp.passage import Passage, Route
from filterd.protocols.wire import xforward
from filterd.protocols.wire.paths import parse_recipient, parse_sender
from filterd.protocols.wire.replies import RefusalError, Reply
from filterd.protocols.wire.text import printable

MAX_RECIPIENTS = 1000
MAX_UNKNOWN_COMMANDS = 5

_OK = Reply(250, "2.0.0 Ok")
_SHUTTING_DOWN = Reply(421, "4.3.2 Shutting down, try again later")  # RFC 5321 section 3.8
_IDLE = Reply(421, "4.4.2 Idle for too long")  # RFC 5321 section 4.5.3.2.7
_LOCAL_FAULT = Reply(421, "4.3.0 Local error in processing, try again later")
_EXTENSIONS = ("PIPELINING", "8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES")


@dataclass(frozen=True)
class SessionSettings:
    protocol: Literal["smtp", "lmtp"]
    hostname: str
    greeting: str
    max_message_size: int
    route: Route
    tls: ssl.SSLContext | None


class Session:
    def __init__(self, settings: SessionSettings, client: Connection) -> None:
        self._settings = settings
        self._client = client
        self._dialogue = Dialogue(client)
        self._commands = _COMMANDS[settings.protocol]
        self._greeted = False
        self._unknown_commands = 0
        self._farewell: Reply | None = None
        self._forwarded: dict[str, str] = {}
        self._passage: Passage | None = None
        self._deferral: Reply | None = None

    async def converse(self, until: Callable[[], bool]) -> None:
        """Once `until` is true, it hangs up as soon as no transaction is under way."""
        try:
            await self._answer_commands(until)
        except (ConnectionError, ssl.SSLError):
            pass
        except TimeoutError:
            self._farewell = _IDLE
        except asyncio.CancelledError:
            self._farewell = _SHUTTING_DOWN
            raise
        except Exception:
            self._farewell = _LOCAL_FAULT
            raise
        finally:
            self._end_transaction()
            if self._farewell and not self._client.transport.is_closing():
                self._dialogue.reply_at_once(self._farewell)

    async def _answer_commands(self, until: Callable[[], bool]) -> None:
        await self._dialogue.reply(Reply(220, self._settings.greeting))
        while not self._farewell:
            try:
                name, argument = await self._dialogue.read_command()
                self._client.is_busy = name != "STARTTLS"
                await (self._commands[name](self, argument) if name in self._commands else self._unknown(name))
            except RefusalError as refusal:
                await self._dialogue.reply(refusal.reply)
            self._client.is_busy = self._passage is not None
            if until() and not self._client.is_busy:
                self._farewell = self._farewell or _SHUTTING_DOWN

    async def _unknown(self, name: str) -> None:
        """A client of another protocol, such as a browser, must not get as far as a line that passes for a command."""
        self._unknown_commands += 1
        if self._unknown_commands < MAX_UNKNOWN_COMMANDS:
            raise RefusalError(500, f'5.5.1 Unknown command "{printable(name[:100])}"')
        self._farewell = Reply(502, "5.5.1 Too many unknown commands")

    async def helo(self, hostname: str) -> None:
        await self._greet(hostname)

    async def ehlo(self, hostname: str) -> None:
        size = f"SIZE {self._settings.max_message_size}"
        tls = ["STARTTLS"] if self._settings.tls and not self._client.is_encrypted else []
        await self._greet(hostname, *_EXTENSIONS, *tls, size, " ".join(["XFORWARD", *xforward.ATTRIBUTES]))

    async def starttls(self, argument: str) -> None:
        if not self._settings.tls:
            raise RefusalError(502, "5.5.1 This listener has no certificate")
        if self._client.is_encrypted:
            raise RefusalError(503, "5.5.1 TLS is already in use")
        if argument:
            raise RefusalError(501, "5.5.4 STARTTLS takes no parameter")
        self._greeted = False  # All that was said in plaintext is forgotten (RFC 3207 section 4.2).
        self._end_transaction()
        await self._dialogue.start_tls(self._settings.tls)

    async def xforward(self, argument: str) -> None:
        self._require_no_transaction()
        self._forwarded |= xforward.parse_attributes(argument)
        await self._dialogue.reply(_OK, may_wait=True)

    async def mail(self, argument: str) -> None:
        if not self._greeted:
            raise RefusalError(503, f"5.5.1 Send {next(iter(self._commands))} first")
        self._require_no_transaction()
        forwarded = self._forwarded
        self._end_transaction()
        sender = parse_sender(argument)
        if sender.declared_size > self._settings.max_message_size:
            return await self._dialogue.reply(self._refuse_size())
        self._passage = Passage(self._settings.route, sender, forwarded)
        reply = await self._passage.begin()
        if not reply.accepted:
            self._end_transaction()
            self._deferral = reply if reply.deferred else None
        return await self._dialogue.reply(reply, may_wait=True)

    async def rcpt(self, argument: str) -> None:
        passage = self._require_transaction()
        recipient = parse_recipient(argument)
        if len(passage.recipients) >= self._recipient_limit():
            raise RefusalError(452, "4.5.3 Too many recipients")  # RFC 5321 section 4.5.3.1.10
        await self._dialogue.reply(await passage.add_recipient(recipient), may_wait=True)

    async def data(self, argument: str) -> None:
        passage = self._require_transaction()
        if passage.fault:
            raise RefusalError(*passage.fault)
        if not passage.recipients:
            raise RefusalError(503, "5.5.1 No valid recipients")  # RFC 2033 section 4.2
        await self._dialogue.reply(Reply(354, "End data with <CR><LF>.<CR><LF>"))
        replies = await self._receive_and_deliver(passage)
        self._end_transaction()
        await self._dialogue.reply(*(replies if self._settings.protocol == "lmtp" else replies[:1]))

    async def rset(self, argument: str) -> None:
        self._end_transaction()
        await self._dialogue.reply(_OK)

    async def noop(self, argument: str) -> None:
        await self._dialogue.reply(_OK)

    async def vrfy(self, argument: str) -> None:
        await self._dialogue.reply(
            Reply(252, "2.0.0 Send the mail, and the next hop will say")
        )  # RFC 5321 section 3.5.3

    async def quit(self, argument: str) -> None:
        self._farewell = Reply(221, "2.0.0 Bye")

    async def _greet(self, client_name: str, *extensions: str) -> None:
        if not client_name:
            raise RefusalError(501, "5.5.4 A hello takes the client's name")
        self._greeted = True
        self._end_transaction()  # RFC 5321 section 4.1.4
        await self._dialogue.reply(Reply(250, "\n".join([self._settings.hostname, *extensions])))

    async def _receive_and_deliver(self, passage: Passage) -> list[Reply]:
        message = await self._dialogue.read_message(self._settings.max_message_size)
        if message is None:
            return [self._refuse_size()] * len(passage.recipients)
        return await passage.deliver(message)

    def _recipient_limit(self) -> int:
        """SMTP's one reply to a message cannot tell of several recipients who fared differently."""
        if self._settings.protocol == "smtp" and self._settings.route.destination.answers_each_recipient:
            return 1
        return MAX_RECIPIENTS

    def _refuse_size(self) -> Reply:
        self._settings.route.count_refusal("too_large")
        return Reply(552, f"5.3.4 The message is larger than {self._settings.max_message_size} bytes")  # RFC 1870

    def _require_transaction(self) -> Passage:
        if self._passage:
            return self._passage
        # The commands that were pipelined behind a deferred MAIL must not look like a reason to bounce.
        raise RefusalError(*(self._deferral or Reply(503, "5.5.1 Send MAIL first")))

    def _require_no_transaction(self) -> None:
        if self._passage:
            raise RefusalError(503, "5.5.1 A transaction is under way")

    def _end_transaction(self) -> None:
        if self._passage:
            self._passage.close()
        self._passage, self._deferral, self._forwarded = None, None, {}


_Command = Callable[[Session, str], Awaitable[None]]
_SHARED: dict[str, _Command] = {
    name: getattr(Session, name.lower())
    for name in ("STARTTLS", "XFORWARD", "MAIL", "RCPT", "DATA", "RSET", "NOOP", "VRFY", "QUIT")
}
# The first of each is the hello to ask for.
_COMMANDS: dict[str, dict[str, _Command]] = {
    "smtp": {"EHLO": Session.ehlo, "HELO": Session.helo, **_SHARED},
    "lmtp": {"LHLO": Session.ehlo, **_SHARED},
}
