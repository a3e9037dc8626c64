"""Postfix's XFORWARD command, which carries the facts of the original client through a filter.

An argument that is not a list of known attributes raises RefusalError.
"""

from collections.abc import Container, Mapping

from filterd.protocols.smtp.replies import RefusalError
from filterd.protocols.smtp.text import decode_xtext, encode_xtext

ATTRIBUTES = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")
EXTENSION = " ".join(["XFORWARD", *ATTRIBUTES])

_MAX_COMMAND_LENGTH = 510  # RFC 5321 section 4.5.3.1.4, less the line end
_UNKNOWN = ("[UNAVAILABLE]", "[TEMPUNAVAIL]")


def parse_attributes(argument: str) -> dict[str, str]:
    """
    >>> parse_attributes("addr=192.0.2.1 HELO=a+20b")
    {'ADDR': '192.0.2.1', 'HELO': 'a b'}
    """
    pairs = [word.partition("=") for word in argument.split(" ") if word]
    if not pairs or not all(equals and name.upper() in ATTRIBUTES for name, equals, _ in pairs):
        raise RefusalError(501, "5.5.4 Expected XFORWARD attribute=value")
    return {name.upper(): decode_xtext(value) for name, _, value in pairs}


def commands(attributes: Mapping[str, str], offered: Container[str]) -> list[str]:
    """As few commands as will carry the attributes that a server offers to take.

    >>> commands({"ADDR": "192.0.2.1", "HELO": "a b", "PORT": "4321"}, offered=["ADDR", "HELO"])
    ['XFORWARD ADDR=192.0.2.1 HELO=a+20b']
    """
    lines: list[str] = []
    for word in (f" {name}={encode_xtext(value)}" for name, value in attributes.items() if name in offered):
        if not lines or len(lines[-1]) + len(word) > _MAX_COMMAND_LENGTH:
            lines.append("XFORWARD")
        lines[-1] += word
    return lines


def queue_id(attributes: Mapping[str, str]) -> str:
    return _known_value(attributes, "IDENT")


def client_address(attributes: Mapping[str, str]) -> str:
    """
    >>> client_address({"ADDR": "IPv6:2001:db8::1"}), client_address({"ADDR": "[UNAVAILABLE]"})
    ('2001:db8::1', '')
    """
    return _known_value(attributes, "ADDR").lower().removeprefix("ipv6:")


def _known_value(attributes: Mapping[str, str], name: str) -> str:
    value = attributes.get(name, "")
    return "" if value.upper() in _UNKNOWN else value
