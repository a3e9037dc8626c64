"""A mail server's side of the milter protocol, which shares no code with filterd's."""

import asyncio
import re
import socket
import struct
from contextlib import asynccontextmanager

from filterd.protocols.milter.door import MilterDoor

ALL_STEPS = 0x1FFFFF


def packet(command, data=b""):
    return struct.pack(">I", len(data) + 1) + command + data


def words(command, *strings):
    return packet(command, b"".join(string + b"\0" for string in strings))


def offer(version=6, actions=0x1FF, steps=ALL_STEPS):
    return packet(b"O", struct.pack(">III", version, actions, steps))


CONNECT = packet(b"C", b"mx.other.example.org\x004\x00\x19192.0.2.7\0")
GREETING = offer() + CONNECT


def fields_of(raw):
    head = raw.partition(b"\r\n\r\n")[0].replace(b"\r\n", b"\n")
    return [tuple(field.split(b":", 1)) for field in re.split(rb"\n(?![ \t])", head)]


def transaction(raw, recipients=(b"<reader@example.org>",), user=None):
    """A recipient's parameters follow it after spaces."""
    body = raw.partition(b"\r\n\r\n")[2]
    return b"".join(
        [
            packet(b"D", b"M{auth_authen}\0%b\0" % user) if user else b"",
            words(b"M", b"<sender@example.org>", b"BODY=8BITMIME"),
            *(words(b"R", *recipient.split()) for recipient in recipients),
            *(words(b"L", *field) for field in fields_of(raw)),
            *(packet(b"B", body[at : at + 65535]) for at in range(0, len(body), 65535)),
            packet(b"D", b"Ei\x004Q7\0"),
            packet(b"E"),
        ]
    )


def edited(raw, replies):
    """The message once the mail server has done as it was told."""
    fields = fields_of(raw)
    for command, data in replies:
        if command in b"im":
            number, (name, value, _) = int.from_bytes(data[:4]), data[4:].split(b"\0")
            if command == b"i":
                fields.insert(number, (name, value))
            else:
                at = [at for at, field in enumerate(fields) if field[0].lower() == name.lower()][number - 1]
                fields[at : at + 1] = [(name, value)] if value else []
    head = b"".join(b"%b:%b\n" % field for field in fields).replace(b"\n", b"\r\n")
    return head + b"\r\n" + raw.partition(b"\r\n\r\n")[2]


class MailServer:
    def __init__(self, reader, writer):
        self.reader = reader
        self.writer = writer

    async def exchange(self, data):
        """The replies up to the first that is not an edit, or up to the end of the connection."""
        self.writer.write(data)
        replies = []
        async with asyncio.timeout(30):
            while not replies or replies[-1][0] in b"im2-":
                if not (length := await self.reader.read(4)):
                    break
                reply = await self.reader.readexactly(int.from_bytes(length))
                replies.append((reply[:1], reply[1:]))
        return replies


@asynccontextmanager
async def open_milter(engine):
    """Gives the door, and a function that makes a connection to it and negotiates."""
    door, listener, servers = MilterDoor(engine), socket.create_server(("127.0.0.1", 0)), []
    address = listener.getsockname()

    async def connect(greeting=GREETING):
        servers.append(server := MailServer(*await asyncio.open_connection(*address)))
        server.welcome = await server.exchange(greeting)
        return server

    await door.start(listener)
    try:
        yield door, connect
    finally:
        await door.drain(0)
        for server in servers:
            server.writer.close()
