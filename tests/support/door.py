"""A mail door with a stand-in for the filter, and a client whose conversations read as transcripts."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from filterd.config.doors import RelayConfig
from filterd.engine.scoring.routing import Move
from filterd.mail.message import Envelope
from filterd.mail.stamp import Spliced
from filterd.protocols.pipeline import Copy
from filterd.protocols.smtp.door import MailDoor

HELLO = b"Subject: hello\r\n\r\nHello.\r\n"
STAMP = b"X-Filterd-Spam: ham\r\n"


async def until(condition) -> None:
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


class Client:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer

    def send(self, data: bytes) -> None:
        self.writer.write(data)

    async def reply(self) -> str:
        """A whole reply with its lines parted by newlines, or "(closed)"."""
        lines = []
        async with asyncio.timeout(30):
            while not lines or lines[-1][3:4] == "-":
                try:
                    lines.append((await self.reader.readuntil(b"\r\n"))[:-2].decode())
                except (asyncio.IncompleteReadError, ConnectionError):
                    return "(closed)"
        return "\n".join(lines)

    async def talk(self, transcript: str) -> None:
        """Sends each `C:` line, and expects a reply that starts as each `S:` line does."""
        for line in transcript.strip().split("\n"):
            speaker, _, text = line.lstrip().partition(":")
            if speaker == "C":
                self.send(text[1:].encode("utf-8", "surrogateescape") + b"\r\n")
            else:
                reply = await self.reply()
                assert reply.startswith(text[1:]), f"expected {text[1:]!r}, got {reply!r}"

    async def start_data(self) -> None:
        await self.talk("""
            C: MAIL FROM:<sales@example.org>
            S: 250
            C: RCPT TO:<reader@example.org>
            S: 250
            C: DATA
            S: 354
        """)

    async def deliver(self, stuffed: bytes = HELLO) -> str:
        await self.start_data()
        self.send(stuffed + b".\r\n")
        return await self.reply()


@dataclass
class Stamped:
    copies: list[Copy]
    outcomes: list[str]
    moves: dict[int, Move] = field(default_factory=dict)

    def finish(self, outcome: str, undone: set[int], outcomes: dict[int, str]) -> None:
        self.outcomes.append(outcome)


@dataclass
class Door:
    """Its filter puts STAMP before each message, and asks for `moves`. It records what the door tells the daemon."""

    protocol: str = "smtp"
    moves: dict[int, Move] = field(default_factory=dict)
    envelopes: list[Envelope] = field(default_factory=list)
    outcomes: list[str] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    clients: list[Client] = field(default_factory=list)
    listener: socket.socket = field(default_factory=lambda: socket.create_server(("127.0.0.1", 0)))

    def __post_init__(self) -> None:
        self.address = self.listener.getsockname()
        self.is_unix = self.listener.family == socket.AF_UNIX
        self.port = None if self.is_unix else self.address[1]

    @asynccontextmanager
    async def serving(self, next_hop: str, **overrides) -> AsyncIterator["Door"]:
        """`overrides` are keys of the door's configuration, or arguments of MailDoor."""
        usual = {"max_message_size": 64 * 2**20, "filter_message": self.stamp, "count_refusal": self.refusals.append}
        arguments = {name: overrides.pop(name, value) for name, value in usual.items()}
        listen = f"unix:{self.address}" if self.is_unix else f"127.0.0.1:{self.port}"
        self.door = MailDoor(self.protocol, RelayConfig(listen=listen, next_hop=next_hop, **overrides), **arguments)
        await self.door.start(self.listener)
        try:
            yield self
        finally:
            await self.door.drain(0)
            for client in self.clients:
                client.writer.close()

    async def stamp(self, raw: bytes, envelope: Envelope) -> Stamped:
        self.envelopes.append(envelope)
        return Stamped(
            [Copy(range(len(envelope.recipients)), stamped=Spliced(STAMP, memoryview(raw)))], self.outcomes, self.moves
        )

    async def connect(self) -> Client:
        if self.is_unix:
            client = Client(*await asyncio.open_unix_connection(self.address))
        else:
            client = Client(*await asyncio.open_connection("127.0.0.1", self.port))
        self.clients.append(client)
        return client

    async def greeted(self) -> Client:
        client = await self.connect()
        await client.talk(f"""
            S: 220
            C: {"LHLO" if self.protocol == "lmtp" else "EHLO"} mx.example.org
            S: 250
        """)
        return client


@asynccontextmanager
async def open_door(next_hop: str, protocol: str = "smtp", **overrides) -> AsyncIterator[Door]:
    async with Door(protocol).serving(next_hop, **overrides) as door:
        yield door
