"""Who sent a message: the addresses that it claims, read leniently, and the one that it proves, read strictly."""

import re
from collections.abc import Iterator

from filterd.config.spelling import mail_address
from filterd.mail.message import Envelope, Excerpt
from filterd.rules.comments import QUOTED, without_comments
from filterd.rules.dmarc import dmarc_passed

_MAX_CLAIMED = 20
_MAX_DOMAIN_LABELS = 127

_ATOM = r'[^\s"<>@,;:()\\]++'
_ADDRESS = rf"(?:{QUOTED}|{_ATOM})@{_ATOM}"
_ONE_MAILBOX = re.compile(rf'\s*+(?:(?:{QUOTED}|[^"<>@])*+<({_ADDRESS})>|({_ADDRESS}))\s*+')
_MAILBOX = re.compile(rf"(?:{QUOTED}|[^,;])++")
# Quoted strings and atoms are matched only to step over them.
_ADDRESSES = re.compile(rf"<\s*+({_ADDRESS})|({_ADDRESS})|{QUOTED}|{_ATOM}")
_SPACED_AT = re.compile(r" ?@ ?")


def claimed_senders(excerpt: Excerpt, envelope: Envelope) -> list[str]:
    """The envelope's sender and the addresses in From, any of which may be forged."""
    claimed = [envelope.sender] if "@" in envelope.sender else []
    for header in _from_headers(excerpt):
        claimed += _addresses(header)
    return [mail_address(address) for address in claimed[:_MAX_CLAIMED]]


def proven_sender(excerpt: Excerpt, authserv_id: str) -> str | None:
    """The only address of the only From, if the topmost Authentication-Results passes its domain."""
    headers = _from_headers(excerpt)
    mailbox = len(headers) == 1 and _ONE_MAILBOX.fullmatch(without_comments(headers[0]) or "")
    if not mailbox:
        return None
    address = mail_address(mailbox[1] or mailbox[2])
    domain = address.rpartition("@")[2]
    return address if dmarc_passed(excerpt.header("authentication-results"), authserv_id, domain) else None


def with_domains(address: str) -> list[str]:
    """
    >>> with_domains("billing@example.org")
    ['billing@example.org', 'example.org', 'org']
    """
    labels = address.rpartition("@")[2].split(".")[-_MAX_DOMAIN_LABELS:]
    return [address, *(".".join(labels[first:]) for first in range(len(labels)))]


def _addresses(header: str) -> Iterator[str]:
    text = without_comments(header)
    if text is None:
        # An open comment must not swallow the address, nor an open quote be searched again at each escaped one.
        text = header.replace("\\", "")
    for mailbox in _MAILBOX.findall(_SPACED_AT.sub("@", " ".join(text.split()))):
        found = _ADDRESSES.findall(mailbox)
        yield from [bracketed for bracketed, _ in found if bracketed] or [bare for _, bare in found if bare]


def _from_headers(excerpt: Excerpt) -> list[str]:
    return [value for name, value in excerpt.headers if name == "from"]
