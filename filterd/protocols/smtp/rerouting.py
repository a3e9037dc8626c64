"""Delivers a message by starting its transaction again, because an action has moved some copies or it has lapsed.

A copy that the next hop will not take at its new place goes to its original recipient. A sender or recipient that
was accepted before, and is refused now, raises DeliveryError: the client tries again, and hears the refusal itself.
"""

import logging
from collections.abc import AsyncIterator, Mapping, Sequence

from filterd.engine.scoring.routing import Move
from filterd.mail.stamp import Spliced
from filterd.protocols.relay.delivery import DeliveryError, Transaction
from filterd.protocols.wire.paths import MailPath
from filterd.protocols.wire.replies import Reply

log = logging.getLogger(__name__)


class Rerouting:
    """A recipient is known by its place in the client's envelope. `undone` gains those whose move was given up."""

    def __init__(
        self,
        transaction: Transaction,
        sender: MailPath,
        forwarded: Mapping[str, str],
        recipients: Sequence[MailPath],
        moves: Mapping[int, Move],
        undone: set[int],
    ) -> None:
        self._undone = undone
        self._transaction = transaction
        self._sender = sender
        self._forwarded = forwarded
        self._recipients = recipients
        self._moves = dict(moves)

    async def deliver(self, message: Spliced, answers_each_recipient: bool) -> AsyncIterator[tuple[int, Reply]]:
        """Each place with its final reply, in any order. A second round has no moves, so there is no third."""
        waiting = list(range(len(self._recipients)))
        while waiting:
            copies = iter(await self._address(waiting))
            moved, waiting = set(self._moves), []
            async for reply in self._transaction.data(message):
                for place in next(copies):
                    # SMTP's one refusal does not say whom it is about, so any move may be its cause.
                    blamed = place in moved if answers_each_recipient else bool(moved) and not reply.deferred
                    if blamed and not reply.accepted:
                        self._undo(place, reply)
                        waiting.append(place)
                    else:
                        self._moves.pop(place, None)
                        yield place, reply

    async def _address(self, places: Sequence[int]) -> list[list[int]]:
        """For each RCPT that the next hop accepted, in order, the places that it stands for."""
        await self._transaction.reset()
        _require(await self._transaction.mail(self._sender, self._forwarded))
        copies: list[list[int]] = []
        by_destination: dict[tuple[str, str], list[int]] = {}
        # Those who stay go first, so that a team which was also written to directly keeps its own RCPT.
        for place in sorted(places, key=self._moves.__contains__):
            if place in self._moves and (shared := by_destination.get(self._destination(place))):
                shared.append(place)
            else:
                await self._name_recipient(place)
                copies.append([place])
                by_destination[self._destination(place)] = copies[-1]
        return copies

    def _destination(self, place: int) -> tuple[str, str]:
        move = self._moves.get(place)
        return (move.address.lower(), move.folder) if move else (self._recipients[place].address.lower(), "")

    async def _name_recipient(self, place: int) -> None:
        recipient = self._recipients[place]
        if move := self._moves.get(place):
            reply = await self._transaction.rcpt(recipient.redirected(move.address), move.folder)
            if reply.accepted:
                return
            self._undo(place, reply)
        _require(await self._transaction.rcpt(recipient))

    def _undo(self, place: int, reply: Reply) -> None:
        """The reply's text is not logged, since it names addresses."""
        if move := self._moves.pop(place, None):
            self._undone.add(place)
            log.warning("the next hop answered %d to a copy for %s: it goes as addressed", reply.code, move.cause)


def _require(reply: Reply) -> None:
    if not reply.accepted:
        raise DeliveryError(f"it answered {reply.code} to an address that it had just accepted")
