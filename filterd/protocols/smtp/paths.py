"""The arguments of MAIL and RCPT (RFC 5321 section 4.1.2). One that cannot be passed on raises RefusalError.

An address is only delimited here, never judged or rewritten: whether it is valid is for the next hop to say.
"""

import re
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from filterd.mail.message import Envelope
from filterd.protocols.smtp.replies import RefusalError
from filterd.protocols.smtp.text import decode_unitext, decode_xtext, encode_unitext, encode_xtext, printable

# Each parameter that we take, and the extension that a server must advertise to be sent it.
_SENDER_PARAMETERS = {
    "SIZE": "SIZE",  # RFC 1870
    "BODY": "8BITMIME",  # RFC 6152
    "SMTPUTF8": "SMTPUTF8",  # RFC 6531
    "RET": "DSN",  # RFC 3461
    "ENVID": "DSN",
    "AUTH": "AUTH",  # RFC 4954 section 5
}
_RECIPIENT_PARAMETERS = {"NOTIFY": "DSN", "ORCPT": "DSN"}
_EXTENSIONS = _SENDER_PARAMETERS | _RECIPIENT_PARAMETERS

# Before the queue, Postfix repeats its client's command as typed: a space after the colon, or no brackets.
_QUOTED = r'"(?:\\.|[^"\\])*+"'
_ARGUMENT = re.compile(
    rf"""(?P<keyword>FROM|TO)\s*:\s*
    (?: <(?P<bracketed>(?:{_QUOTED}|[^>])*+|\S*)> | (?P<bare>(?!<)(?:{_QUOTED}|\S)++) )
    (?P<parameters>\s.*)?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_WORD = re.compile(r"\S+", re.ASCII)
# Only these are refused. Postfix queues an address with any other control character, and a refusal would bounce it.
_ENDS_A_COMMAND = re.compile(r"[\0\r\n]")
_SIZE = re.compile(r"[0-9]{1,20}")


class MailPath(NamedTuple):
    """An address as it stood between its brackets, and each parameter as it was written, by its name in capitals.

    >>> path = parse_recipient("to:<billing@example.org> orcpt=rfc822;billing+2Beu@example.org")
    >>> path.original_address
    'billing+eu@example.org'
    >>> path.written_for({"PIPELINING"})
    '<billing@example.org>'
    """

    address: str
    parameters: Mapping[str, str]

    @property
    def declared_size(self) -> int:
        return int(self.value("SIZE") or 0)

    @property
    def original_address(self) -> str:
        kind, _, address = self.value("ORCPT").partition(";")
        return decode_unitext(address) if kind.lower() == "utf-8" else decode_xtext(address)

    def value(self, name: str) -> str:
        return self.parameters.get(name, "").partition("=")[2]

    def redirected(self, address: str) -> "MailPath":
        """To another address, with an ORCPT so that a DSN names the one that the sender knows (RFC 3461 5.2.7)."""
        old = self.address
        original = f"rfc822;{encode_xtext(old)}" if old.isascii() else f"utf-8;{encode_unitext(old)}"
        return MailPath(address, {"ORCPT": f"ORCPT={original}", **self.parameters})

    def written_for(self, extensions: Container[str]) -> str:
        """The path with only those parameters that a server with these extensions takes."""
        offered = [written for name, written in self.parameters.items() if _EXTENSIONS[name] in extensions]
        return " ".join([f"<{self.address}>", *offered])


def envelope_of(
    sender: MailPath, recipients: Sequence[MailPath], queue_id: str, client: str, user: str = ""
) -> Envelope:
    """Control characters are replaced, since an envelope is shown in the log and the dashboard."""
    return Envelope(
        sender=printable(sender.address),
        recipients=tuple(printable(recipient.address) for recipient in recipients),
        original_recipients=tuple(printable(recipient.original_address) for recipient in recipients),
        queue_id=printable(queue_id),
        client=printable(client),
        user=printable(user),
    )


def parse_sender(argument: str) -> MailPath:
    path = _parse(argument, "FROM", _SENDER_PARAMETERS)
    if "SIZE" in path.parameters and not _SIZE.fullmatch(path.value("SIZE")):
        raise RefusalError(501, "5.5.4 SIZE takes a number of bytes")
    if "BODY" in path.parameters and path.value("BODY").upper() not in ("7BIT", "8BITMIME"):
        raise RefusalError(501, "5.5.4 BODY is 7BIT or 8BITMIME")
    return path


def parse_recipient(argument: str) -> MailPath:
    return _parse(argument, "TO", _RECIPIENT_PARAMETERS)


def _parse(argument: str, keyword: str, known: Container[str]) -> MailPath:
    if _ENDS_A_COMMAND.search(argument):
        raise RefusalError(501, "5.5.2 A command may not hold a NUL or a line end")
    match = _ARGUMENT.fullmatch(argument)
    if not match or match["keyword"].upper() != keyword:
        raise RefusalError(501, f"5.5.2 Expected {keyword}:<address>")
    parameters = {word.partition("=")[0].upper(): word for word in _WORD.findall(match["parameters"] or "")}
    if not all(name in known for name in parameters):
        raise RefusalError(555, "5.5.4 Unsupported parameter")  # RFC 5321 section 4.1.1.11
    return MailPath(match["bare"] or match["bracketed"], parameters)
