"""Text from a peer: xtext (RFC 3461 section 4), and making any text safe to show. Nothing here fails.

Commands are decoded with `surrogateescape`, so that bytes which are not UTF-8 go out as they came in.
"""

import re

_HEXCHAR = re.compile(rb"\+([0-9A-Fa-f]{2})")
_CODE_POINT = re.compile(r"\\x\{((?:10|[0-9A-F])?[0-9A-F]{2,4})\}", re.IGNORECASE)
_NOT_XCHAR = re.compile(rb"[^!-*,-<>-~]")
_NOT_QCHAR = re.compile(r"[^!-*,-<>-\[\]-~]")
_NOT_PRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def to_text(data: bytes | bytearray) -> str:
    return data.decode("utf-8", "surrogateescape")


def printable(text: str) -> str:
    r"""One line of valid Unicode, fit for a reply or a log.

    >>> printable("no such user\r\n250 Ok")
    'no such user??250 Ok'
    """
    return text if text.isprintable() else _NOT_PRINTABLE.sub("?", text)


def encode_xtext(text: str) -> str:
    """
    >>> encode_xtext("a+b = c")
    'a+2Bb+20+3D+20c'
    """
    return to_text(_NOT_XCHAR.sub(lambda match: b"+%02X" % match[0][0], to_bytes(text)))


def decode_xtext(xtext: str) -> str:
    """A plus sign that starts no escape stands for itself, since not every client encodes.

    >>> decode_xtext("billing+2Beu+x@example.org")
    'billing+eu+x@example.org'
    """
    if "+" not in xtext:
        return xtext
    return to_text(_HEXCHAR.sub(lambda match: bytes([int(match[1], 16)]), to_bytes(xtext)))


def encode_unitext(text: str) -> str:
    r"""
    >>> print(encode_unitext("café+eu@example.org"))
    caf\x{E9}\x{2B}eu@example.org
    """
    return _NOT_QCHAR.sub(lambda match: rf"\x{{{ord(match[0]):02X}}}", text)


def decode_unitext(unitext: str) -> str:
    r"""The form that ORCPT gives to an address which is not ASCII (RFC 6533 section 3).

    >>> decode_unitext(r"caf\x{E9}\x{2B}eu@example.org")
    'café+eu@example.org'
    """
    return _CODE_POINT.sub(lambda match: chr(int(match[1], 16)), unitext)
