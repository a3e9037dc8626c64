"""The milter protocol's first exchange, which settles the steps that the mail server sends and those that it waits on.

A mail server that is too old, or will not let us edit a message, raises MalformedError.
"""

import struct
from functools import lru_cache
from typing import NamedTuple

from filterd.protocols.milter.packets import MalformedError, packet

VERSION = 6

# The flags' values are those of libmilter's mfdef.h and mfapi.h.
_ADD_HEADERS, _DELETE_RECIPIENTS, _CHANGE_HEADERS, _ADD_RECIPIENTS, _CHOOSE_MACROS = 0x1, 0x8, 0x10, 0x80, 0x100
_EDITS = _ADD_HEADERS | _DELETE_RECIPIENTS | _CHANGE_HEADERS | _ADD_RECIPIENTS
_NO_HELO, _NO_END_OF_HEADERS, _NO_UNKNOWN, _LEADING_SPACE = 0x2, 0x40, 0x100, 0x100000
_NO_REPLY = {
    b"C": 0x1000,
    b"H": 0x2000,
    b"M": 0x4000,
    b"R": 0x8000,
    b"T": 0x10000,
    b"U": 0x20000,
    b"L": 0x80,
    b"N": 0x40000,
    b"B": 0x80000,
}
# DATA keeps its reply. Without one, Postfix holds the message back for 40 ms, until TCP acknowledges the envelope.
_WANTED = _NO_HELO | _NO_END_OF_HEADERS | _NO_UNKNOWN | _LEADING_SPACE | sum(_NO_REPLY.values()) - _NO_REPLY[b"T"]
# The user at MAIL (stage 2) and the queue id at the end of the message (stage 5), whatever the server's own lists say.
_MACROS = b"\0\0\0\2{auth_authen}\0\0\0\0\5i\0"
_OPTIONS = struct.Struct(">III")


class Terms(NamedTuple):
    """Without `keeps_space`, the server takes the space after a header's colon off, and puts one on."""

    reply: bytes
    awaited: frozenset[bytes]
    keeps_space: bool


@lru_cache(maxsize=4)  # A mail server makes the same offer on each connection.
def negotiate(offer: bytes) -> Terms:
    if len(offer) < _OPTIONS.size:
        raise MalformedError("its options are cut short")
    version, actions, steps = _OPTIONS.unpack_from(offer)
    if version < VERSION or actions & _EDITS != _EDITS:
        raise MalformedError(f"it does not offer all of milter version {VERSION}: set milter_protocol = {VERSION}")
    actions &= _EDITS | _CHOOSE_MACROS
    steps &= _WANTED
    reply = packet(b"O", _OPTIONS.pack(VERSION, actions, steps) + (_MACROS if actions & _CHOOSE_MACROS else b""))
    awaited = frozenset(command for command, flag in _NO_REPLY.items() if not steps & flag)
    return Terms(reply, awaited, bool(steps & _LEADING_SPACE))
