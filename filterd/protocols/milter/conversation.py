"""The mail server's side of a milter connection, read without I/O: bytes in, and out come replies and whole messages.

A command that is unknown, broken or out of order raises MalformedError, after which the connection can only be closed.
What is past a message's limits is discarded as it comes.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field

from filterd.mail.message import Envelope
from filterd.protocols.milter.negotiation import Terms, negotiate
from filterd.protocols.milter.packets import CONTINUE, MalformedError, PacketParser, strings
from filterd.protocols.smtp.paths import MailPath, envelope_of
from filterd.protocols.smtp.text import to_text

MAX_HEADERS = 100_000
MAX_RECIPIENTS = 10_000


@dataclass(slots=True)
class Mail:
    """Each of `fields` is one header with its line end. `room` is the number of bytes that may still come.

    `raw` is the whole message, once it has ended.
    """

    sender: MailPath
    client: str
    user: str
    keeps_space: bool
    room: int
    queue_id: str = ""
    recipients: list[MailPath] = field(default_factory=list)
    fields: list[bytes] = field(default_factory=list)
    raw: bytes = b""
    _written: io.BytesIO = field(default_factory=io.BytesIO, compare=False)

    @property
    def is_too_large(self) -> bool:
        return self.room < 0

    @property
    def envelope(self) -> Envelope:
        return envelope_of(self.sender, self.recipients, self.queue_id, self.client, self.user)

    def add_recipient(self, data: bytes) -> None:
        self.room = self.room - len(data) if len(self.recipients) < MAX_RECIPIENTS else -1
        if self.room >= 0:
            self.recipients.append(_path(data))

    def add_header(self, data: bytes) -> None:
        name, _, value = data.partition(b"\0")
        if not name or not value.endswith(b"\0"):
            raise MalformedError("a header lacks its name or its value")
        if self._written.tell():
            raise MalformedError("it sent a header after the body")
        self.room = self.room - len(data) if len(self.fields) < MAX_HEADERS else -1
        if self.room >= 0:
            self.fields.append((b"%b:%b\r\n" if self.keeps_space else b"%b: %b\r\n") % (name, value[:-1]))

    def add_body(self, data: bytes) -> None:
        self.room -= len(data)
        if self.room >= 0:
            if not self._written.tell():
                self._written.write(b"".join([*self.fields, b"\r\n"]))
            self._written.write(data)

    def end(self, last_chunk: bytes, queue_id: str) -> None:
        self.add_body(last_chunk)
        self.raw, self.queue_id = self._written.getvalue(), queue_id


class Conversation:
    def __init__(self, max_message_size: int) -> None:
        self.has_quit = False
        self._max_message_size = max_message_size
        self._packets = PacketParser()
        self._terms: Terms | None = None
        self._client = ""
        self._macros: dict[bytes, bytes] = {}
        self._mail: Mail | None = None

    @property
    def is_in_message(self) -> bool:
        return self._mail is not None

    def feed(self, data: bytes) -> Iterator[bytes | Mail]:
        """Bytes are to be sent as they are. For a message, the caller sends its edits and the final reply."""
        for command, payload in self._packets.feed(data):
            if command == b"O":
                self._terms, self._mail = negotiate(payload), None
                yield self._terms.reply
            elif not self._terms:
                raise MalformedError("it did not begin by negotiating")
            elif command == b"D":
                self._macros[payload[:1] if payload.startswith((b"M", b"E")) else b""] = payload
            elif command == b"E":
                yield self._end_message(payload)
            else:
                self._take(command, payload, self._terms)
                if command in self._terms.awaited:
                    yield CONTINUE
                if self.has_quit:
                    return

    def _take(self, command: bytes, data: bytes, terms: Terms) -> None:
        match command:
            case b"L":
                self._open_mail().add_header(data)
            case b"B":
                self._open_mail().add_body(data)
            case b"R":
                self._open_mail().add_recipient(data)
            case b"M":
                user = self._macro(b"M", b"auth_authen")
                self._mail = Mail(_path(data), self._client, user, terms.keeps_space, self._max_message_size)
            case b"C":
                self._client = _client_address(data)
            case b"A" | b"K" | b"Q":  # The end of a message, of the server's client, or of this connection.
                self._mail, self._macros = None, {}
                self._client = self._client if command == b"A" else ""
                self.has_quit = command == b"Q"
            case b"H" | b"T" | b"N" | b"U":
                pass
            case _:
                raise MalformedError("it sent an unknown command")

    def _open_mail(self) -> Mail:
        if self._mail is None:
            raise MalformedError("it sent part of a message before the sender")
        return self._mail

    def _end_message(self, last_chunk: bytes) -> Mail:
        mail, self._mail = self._open_mail(), None
        mail.end(last_chunk, queue_id=self._macro(b"E", b"i"))
        return mail

    def _macro(self, command: bytes, name: bytes) -> str:
        """Macros come just before their command, and serve it once: a login never carries over to the next message."""
        words = strings(self._macros.pop(command, b"")[1:])
        values = {key.strip(b"{}"): value for key, value in zip(words[::2], words[1::2], strict=False)}
        return to_text(values.get(name, b""))


def _path(data: bytes) -> MailPath:
    if not data:
        raise MalformedError("an address is missing")
    address, *parameters = map(to_text, strings(data))
    by_name = {written.partition("=")[0].upper(): written for written in parameters}
    return MailPath(address.removeprefix("<").removesuffix(">"), by_name)


def _client_address(data: bytes) -> str:
    r"""The host's name, a letter for the family of its address, a port in two bytes, and the address.

    >>> _client_address(b"mx.example.org\x006\x00\x19IPv6:2001:db8::1\0"), _client_address(b"localhost\0U")
    ('2001:db8::1', '')
    """
    rest = data.partition(b"\0")[2]
    address = rest[3:].removesuffix(b"\0") if rest.startswith((b"4", b"6")) else b""
    return to_text(address[:64]).lower().removeprefix("ipv6:")
