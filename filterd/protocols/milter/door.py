"""The milter door. The mail server keeps the message, and is told which headers and recipients to change.

Whatever goes wrong, the answer is a temporary failure, so the sender tries again.
"""

import logging
from functools import partial

from filterd.background import work_on
from filterd.engine import Engine
from filterd.errors import describe
from filterd.protocols.connection import Connection
from filterd.protocols.door import Door, Refusal
from filterd.protocols.milter.conversation import Conversation, Mail
from filterd.protocols.milter.edits import header_edits, recipient_edits
from filterd.protocols.milter.packets import CONTINUE, SMFIR_REPLYCODE, TEMPFAIL, MalformedError, packet
from filterd.protocols.pipeline import Pipeline, RejectedError

NAME = "milter"

log = logging.getLogger(__name__)


class MilterDoor(Door):
    def __init__(self, engine: Engine) -> None:
        super().__init__(NAME, engine.config.milter, partial(engine.counters.refuse, NAME))
        self.engine = engine
        self.pipeline = Pipeline(engine, NAME, may_reject=lambda _: engine.config.milter.reject_spam)

    def refusal(self, reason: Refusal) -> bytes:
        return TEMPFAIL

    async def serve(self, connection: Connection) -> None:
        try:
            await self._converse(connection, Conversation(self.engine.config.max_message_size))
        except MalformedError as cause:
            log.warning("hung up on a milter client: %s", cause)
            await connection.send_last(TEMPFAIL)
        except TimeoutError:
            log.warning("hung up on a milter client: it was silent for milter.idle_timeout")
            await connection.send_last(TEMPFAIL)

    async def _converse(self, connection: Connection, conversation: Conversation) -> None:
        while data := await connection.receive():
            connection.is_busy = True
            for event in conversation.feed(data):
                await connection.send(await self._answer(event) if isinstance(event, Mail) else event)
            connection.is_busy = conversation.is_in_message
            if conversation.has_quit or (self.is_draining and not connection.is_busy):
                return

    async def _answer(self, mail: Mail) -> bytes:
        if mail.is_too_large:
            self.engine.counters.refuse(NAME, "too_large")
            return _smtp_reply(451, "4.3.4 The message is too large for the filter")
        try:
            return await self._edits(mail) + CONTINUE
        except RejectedError as reply:
            return _smtp_reply(reply.code, reply.text)
        except Exception as fault:
            log.error("internal error: %s", describe(fault))
            return TEMPFAIL

    async def _edits(self, mail: Mail) -> bytes:
        message = await self.pipeline.decide(mail.raw, mail.envelope)
        [copy], shadow = message.copies, self.engine.config.shadow
        edit = partial(header_edits, mail=mail, headers=copy.headers, tag=copy.subject_tag, shadow=shadow)
        edits = await work_on(mail.raw, edit)
        if message.moves:
            edits += recipient_edits(mail.recipients, message.moves)
        # A milter cannot choose a folder, so such moves are undone.
        message.finish("answered", undone=[place for place, move in message.moves.items() if move.folder])
        return edits


def _smtp_reply(code: int, text: str) -> bytes:
    return packet(SMFIR_REPLYCODE, f"{code} {text}\0".encode())
