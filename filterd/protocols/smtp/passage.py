"""One message's passage from a client, through the filter, to the next hop. It knows nothing of the client's socket.

Each step gives the reply for the client. Every fault, ours or the next hop's, becomes a 4xx and one line in the log,
and is then the answer to all further steps.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from filterd.engine.scoring.routing import Move
from filterd.errors import describe
from filterd.mail.message import Envelope
from filterd.mail.stamp import Spliced
from filterd.protocols import admission
from filterd.protocols.pipeline import TurnedBackError
from filterd.protocols.relay.delivery import DeliveryError, Destination, LapsedError
from filterd.protocols.smtp.rerouting import Rerouting
from filterd.protocols.wire import xforward
from filterd.protocols.wire.paths import MailPath, envelope_of
from filterd.protocols.wire.replies import Reply
from filterd.protocols.wire.text import printable

log = logging.getLogger(__name__)

Outcome = Literal["delivered", "deferred", "refused"]
Refusal = admission.Refusal | Literal["too_large", "next_hop_down"]

LOCAL_FAULT = Reply(451, "4.3.0 Local error in processing, try again later")


class Filtered(Protocol):
    """A message that the filter has judged."""

    @property
    def stamped(self) -> Spliced:
        """The message with our headers spliced in."""

    @property
    def moves(self) -> Mapping[int, Move]:
        """Where copies go instead, by their recipients' places in the envelope."""

    def finish(self, outcome: Outcome, undone: Collection[int]) -> None:
        """Called exactly once, when the next hop has answered. It is `delivered` if any recipient was accepted.

        `undone` holds the places whose moves the next hop refused.
        """


@dataclass(frozen=True)
class Route:
    """What all of a door's messages pass through. `filter_message` may raise TurnedBackError."""

    filter_message: Callable[[bytes, Envelope], Awaitable[Filtered]]
    destination: Destination
    name: str
    timeout: float
    count_refusal: Callable[[Refusal], None]


class Passage:
    def __init__(self, route: Route, sender: MailPath, forwarded: Mapping[str, str]) -> None:
        self.recipients: list[MailPath] = []
        self.fault: Reply | None = None
        self._route = route
        self._sender = sender
        self._forwarded = forwarded
        self._transaction = route.destination.transaction()

    async def begin(self) -> Reply:
        return await self._relay(self._transaction.mail(self._sender, self._forwarded))

    async def add_recipient(self, recipient: MailPath) -> Reply:
        reply = self.fault or await self._relay(self._transaction.rcpt(recipient))
        if reply.accepted:
            self.recipients.append(recipient)
        return reply

    async def deliver(self, message: bytes) -> list[Reply]:
        """One reply for each accepted recipient."""
        try:
            filtered = await self._route.filter_message(message, self._envelope())
        except TurnedBackError as reply:
            return [Reply(reply.code, reply.text)] * len(self.recipients)
        except Exception as error:
            log.error("internal error: %s", describe(error))
            return [LOCAL_FAULT] * len(self.recipients)
        replies: dict[int, Reply] = {}
        undone: set[int] = set()
        try:
            async with asyncio.timeout(self._route.timeout):
                await self._hand_over(filtered, replies, undone)
        except Exception as error:
            replies = dict.fromkeys(range(len(self.recipients)), self._fail(error)) | replies
        finally:
            _report(filtered, _outcome(replies.values()), undone)
        return [replies[place] for place in range(len(self.recipients))]

    def close(self) -> None:
        self._transaction.close()

    async def _hand_over(self, filtered: Filtered, replies: dict[int, Reply], undone: set[int]) -> None:
        """Fills in the replies as they come, so that a fault midway does not take back those that were given."""
        if not filtered.moves:
            try:
                async for reply in self._transaction.data(filtered.stamped):
                    replies[len(replies)] = reply
                return
            except LapsedError:
                pass  # It heard nothing during the client's upload, which would be as slow on every retry.
        rerouting = Rerouting(self._transaction, self._sender, self._forwarded, self.recipients, filtered.moves, undone)
        async for place, reply in rerouting.deliver(filtered.stamped, self._route.destination.answers_each_recipient):
            replies[place] = reply

    async def _relay(self, step: Awaitable[Reply]) -> Reply:
        try:
            async with asyncio.timeout(self._route.timeout):
                return await step
        except Exception as error:
            self._route.count_refusal("next_hop_down")
            return self._fail(error)

    def _fail(self, error: Exception) -> Reply:
        self.close()
        if isinstance(error, OSError):
            error = DeliveryError(str(error) or f"no answer within {self._route.timeout:g} s")
        if isinstance(error, DeliveryError):
            queue_id = xforward.queue_id(self._forwarded) or "-"
            log.warning("%s", printable(f"deferred queue_id={queue_id}: next hop {self._route.name}: {error}"))
            self.fault = error.reply
        else:
            log.error("internal error: %s", describe(error))
            self.fault = LOCAL_FAULT
        return self.fault

    def _envelope(self) -> Envelope:
        queue_id, client = xforward.queue_id(self._forwarded), xforward.client_address(self._forwarded)
        return envelope_of(self._sender, self.recipients, queue_id, client)


def _outcome(replies: Collection[Reply]) -> Outcome:
    if any(reply.accepted for reply in replies):
        return "delivered"
    return "deferred" if not replies or any(reply.deferred for reply in replies) else "refused"


def _report(filtered: Filtered, outcome: Outcome, undone: Collection[int]) -> None:
    """A fault in bookkeeping must not change the reply, or a delivered message would be sent again."""
    try:
        filtered.finish(outcome, undone)
    except Exception as error:
        log.error("internal error: %s", describe(error))
