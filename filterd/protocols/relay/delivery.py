"""What a door needs from any kind of next hop.

A refusal is a reply like any other. A next hop that cannot give a usable answer raises DeliveryError or OSError,
after which the delivery can only be closed. The door sets the time limits, by cancelling.
"""

from collections.abc import AsyncIterator, Mapping
from typing import Protocol

from filterd.mail.stamp import Spliced
from filterd.protocols.smtp.paths import MailPath
from filterd.protocols.smtp.replies import Reply

NEXT_HOP_UNAVAILABLE = Reply(451, "4.4.1 The next hop is not available, try again later")


class DeliveryError(Exception):
    """`reply` is what the client sees, and is always a 4xx. The message is the cause, which only the log sees."""

    def __init__(self, cause: str, reply: Reply = NEXT_HOP_UNAVAILABLE) -> None:
        super().__init__(cause)
        self.reply = reply


class LapsedError(DeliveryError):
    """The next hop hung up before any of the message was sent, so the delivery may be reset and begun again."""


class Delivery(Protocol):
    """One message's transaction with the next hop."""

    async def mail(self, sender: MailPath, forwarded: Mapping[str, str]) -> Reply: ...

    async def rcpt(self, recipient: MailPath, folder: str = "") -> Reply:
        """`folder` is empty unless the next hop is a Maildir."""

    async def reset(self) -> None:
        """Forgets the sender and the recipients, so that `mail` can start again."""

    def data(self, message: Spliced) -> AsyncIterator[Reply]:
        """One reply for each accepted recipient, in order. A 2xx means that the message is safe with the next hop."""

    def close(self) -> None:
        """Ends the transaction, at any point. A message that was not handed over whole is not delivered."""


class Destination(Protocol):
    """A next hop: a server, or a Maildir."""

    @property
    def answers_each_recipient(self) -> bool:
        """Whether it may take a message for one recipient and refuse it for another."""

    def new_delivery(self) -> Delivery: ...

    def close(self) -> None: ...
