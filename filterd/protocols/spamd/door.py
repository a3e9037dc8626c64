"""Answers one spamd request on each connection. A request that fails gets an error status that names the cause."""

import asyncio
import logging
import time
from collections.abc import Iterable
from functools import partial

from filterd.background import work_on
from filterd.config.values import SPAM
from filterd.engine import Engine
from filterd.errors import (
    FilterdError,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
    TooLargeError,
    describe,
)
from filterd.names import MAX_AUTHOR, SPAMD_AUTHORS, check_author
from filterd.protocols.compression import method_of, unpack
from filterd.protocols.connection import Connection
from filterd.protocols.door import Door, Refusal
from filterd.protocols.lessons import OUTRANKED, lesson_in, log_forgetting, teach
from filterd.protocols.rspamd_envelope import read_envelope
from filterd.protocols.scan import scan
from filterd.protocols.spamd import replies
from filterd.protocols.spamd.replies import Status
from filterd.protocols.spamd.requests import Request, RequestParser

# Any other error, such as an unreachable store, is EX_TEMPFAIL.
STATUS_OF: dict[type[FilterdError], Status] = {
    InvalidInputError: Status.EX_PROTOCOL,
    NotFoundError: Status.EX_PROTOCOL,
    TooLargeError: Status.EX_DATAERR,
    ForbiddenError: Status.EX_NOPERM,
}
REFUSALS: dict[Refusal, bytes] = {
    "not_allowed": replies.refusal(Status.EX_NOPERM, "this client is not in spamd.allow"),
    "too_many_connections": replies.refusal(Status.EX_TEMPFAIL, "too many connections: try again later"),
}

log = logging.getLogger("filterd")


class SpamdDoor(Door):
    def __init__(self, engine: Engine) -> None:
        super().__init__("spamd", engine.config.spamd, partial(engine.counters.refuse, "spamd"))
        self.engine = engine

    def refusal(self, reason: Refusal) -> bytes:
        return REFUSALS[reason]

    async def serve(self, connection: Connection) -> None:
        connection.is_busy = True  # A client connects only when it has a request.
        try:
            pieces = await self._answer(await self._receive(connection))
        except TimeoutError:
            reply = replies.refusal(Status.EX_TIMEOUT, "the request stalled")
        except FilterdError as error:
            if isinstance(error, TooLargeError):
                self.engine.counters.refuse("spamd", "too_large")
            status = next((STATUS_OF[kind] for kind in STATUS_OF if isinstance(error, kind)), Status.EX_TEMPFAIL)
            reply = replies.refusal(status, error)
        except ConnectionError:
            return
        except Exception as fault:
            log.error("a spamd request failed with %s", describe(fault))
            reply = replies.refusal(Status.EX_SOFTWARE, "a fault of filterd's own: see its log")
        else:
            reply = await _send_all_but_last(connection, pieces)
        await connection.send_last(reply)

    async def _receive(self, connection: Connection) -> Request:
        parser = RequestParser(self.engine.config.max_message_size)
        connection.deadline = time.monotonic() + connection.idle_timeout
        while not (request := parser.feed(await connection.receive())):
            pass
        return request

    async def _answer(self, request: Request) -> Iterable[bytes]:
        if request.command == "PING":
            return [replies.PONG]
        if request.command == "SKIP":
            return []
        raw = await self._message(request)
        if request.command == "TELL":
            return [await self._tell(request, raw)]
        if (request.command, request.version) == ("HEADERS", "1.5") and b"\0" in raw:
            # Refusing is safe: on an error, spamc passes the message on unchanged.
            raise InvalidInputError("spamc --headers would blank this message from its NUL byte on: use PROCESS")
        envelope = read_envelope(request.headers)
        # In rspamd's dialect, User is who sent the message.
        user = request.header(b"user") if request.protocol == "SPAMC" else ""
        result = await scan(
            self.engine, "spamd", raw, envelope, f"{SPAMD_AUTHORS}{user or 'unknown'}", user[:MAX_AUTHOR]
        )
        return await work_on(raw, partial(replies.verdict, request, result, shadow=self.engine.config.shadow))

    async def _message(self, request: Request) -> bytes:
        if request.header(b"compress").lower() not in ("", "zlib"):
            raise InvalidInputError("the only compression is zlib")
        if not (method := method_of(request.headers)):
            return request.body
        return await asyncio.to_thread(unpack, method, request.body, self.engine.config.max_message_size)

    async def _tell(self, request: Request, raw: bytes) -> bytes:
        if not self.engine.config.spamd.tell:
            raise ForbiddenError("learning is off: set spamd.tell")
        sets, removes = ("local" in request.header(name).lower() for name in (b"set", b"remove"))
        if sets == removes:
            raise InvalidInputError("TELL takes either `Set: local` or `Remove: local`")
        # Any client can claim any user, so the prefix keeps that name apart from the names of tokens.
        author = check_author(f"{SPAMD_AUTHORS}{request.header(b'user') or 'unknown'}")
        teacher = self.engine.teacher(SPAM)
        message = await teacher.as_known(await lesson_in(raw))
        if removes:
            outcome = await teacher.withdraw(message.id, author)
            log_forgetting(message.id, outcome, SPAM, author)
            return replies.told() if outcome == "unknown" else replies.told("DidRemove")
        label = teacher.label(request.header(b"message-class"))
        outcome = await teach(self.engine, SPAM, label, message, author, "report")
        if outcome == "outranked":
            raise ForbiddenError(OUTRANKED)
        return replies.told() if outcome == "known" else replies.told("DidSet")


async def _send_all_but_last(connection: Connection, pieces: Iterable[bytes]) -> bytes:
    connection.deadline = 0
    remaining = iter(pieces)
    last = next(remaining, b"")
    for piece in remaining:
        await connection.send(last)
        await asyncio.sleep(0)  # Other connections get a turn, however fast this client reads.
        last = piece
    return last
