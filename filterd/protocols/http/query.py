"""The values of query parameters. A bad one raises InvalidInputError."""

from collections.abc import Mapping
from ipaddress import ip_address

from filterd.errors import InvalidInputError
from filterd.mail.message import Envelope

ENVELOPE = ("queue_id", "sender", "recipient", "client")
YES, NO = ("1", "true", "yes", ""), ("0", "false", "no")
DEFAULT_LIMIT, MAX_LIMIT = 100, 1000


def flag(query: Mapping[str, str], name: str) -> bool:
    value = query.get(name, "0").lower()
    if value not in YES + NO:
        raise InvalidInputError(f"{name} must be 1 or 0")
    return value in YES


def limit(query: Mapping[str, str]) -> int:
    typed = query.get("limit", str(DEFAULT_LIMIT))
    if not (typed.isdecimal() and len(typed) < 10 and 1 <= int(typed) <= MAX_LIMIT):
        raise InvalidInputError(f"limit must be from 1 to {MAX_LIMIT}")
    return int(typed)


def envelope(query: Mapping[str, str]) -> Envelope:
    queue_id, sender, recipient, client = (query.get(name, "") for name in ENVELOPE)
    try:
        client = client and str(ip_address(client))
    except ValueError:
        raise InvalidInputError("client must be an IP address") from None
    return Envelope(sender, (recipient,) if recipient else (), ("",) if recipient else (), queue_id, client)
