"""The headers that the model reads: decoded, bounded, and without what filters, mail stores and clocks put there."""

import re
from collections.abc import Callable
from functools import lru_cache, partial

from filterd.config.header_names import LEFT_OUT
from filterd.mail.decoding import decode_header
from filterd.mail.header_block import MAX_HEAD_BYTES, HeaderBlock

MAX_HEADERS = 500
MAX_VALUE_BYTES = 2000
MAX_TOTAL_CHARACTERS = 32_000
# Ends a From or an Authentication-Results that the excerpt may not hold in full, so that no rule trusts it.
CUT = " …"

# These are read even when a flood of other fields comes first.
_ESSENTIAL = ("from", "subject")
_SIGNATURES = {"dkim-signature", "x-google-dkim-signature", "domainkey-signature", "arc-seal", "arc-message-signature"}
# What gives From its structure: brackets, quotes, escapes and addresses.
_FROM_SYNTAX = re.compile(r'((?<![^\s<>])[^\s<>@]*+@[^\s<>]*+|<[^<>]*+>?|\\.?|[>()"@])')
# The model and the rules read these full-width forms as the plain ones, but they are not syntax.
_DISARMED = str.maketrans('<>()"\\@', "＜＞（）＂＼＠")
_VERDICT = r"(?:(?:possible|probable|probably|suspected|likely) )?(?:spam|junk)(?:[ :?(=-]{1,3}[\d./]{1,12}\)?|\?)?"
_FILTER_TAGS = re.compile(rf"(?:\s*(?:\*+ ?{_VERDICT} ?\*+|[\[{{(] ?{_VERDICT} ?[\]}})]:?))+", re.IGNORECASE)


def read_headers(head: HeaderBlock) -> tuple[tuple[str, str], ...]:
    headers, room = [], MAX_TOTAL_CHARACTERS
    lines = head.lines(MAX_HEADERS)
    for line in lines:
        written_name, _, value = line.partition(":")
        name, read = _reading_of(written_name[:100])
        if name:
            text = read(value)
            headers.append((name, text))
            room -= len(text)
            if room < 0:
                break
    if room < 0 or len(lines) == MAX_HEADERS or head.end > MAX_HEAD_BYTES:
        missing = [name for name in _ESSENTIAL if name not in dict(headers)]
        headers += [(name, _READERS[name](value)) for name in missing if (value := head.get(name))]
        # A second From may stand among the fields that were not read.
        headers = [(name, text + CUT if name == "from" else text) for name, text in headers]
    return tuple(headers)


def without_filter_tags(subject: str) -> str:
    """
    >>> without_filter_tags("***SPAM*** [Spam 7.1] [announce] Spam figures")
    '[announce] Spam figures'
    """
    tags = _FILTER_TAGS.match(subject)
    return subject[tags.end() :].lstrip() if tags else subject


@lru_cache(maxsize=2048)
def _reading_of(written_name: str) -> tuple[str, Callable[[str], str]]:
    """The name under which it is kept, which is empty if it is left out, and what makes its value readable."""
    name = written_name.rstrip().lower()
    return "" if LEFT_OUT.fullmatch(name) else name, _READERS.get(name, _text)


def _text(value: str) -> str:
    return decode_header(value[:MAX_VALUE_BYTES]).strip()


def _received(value: str) -> str:
    return _text(value.rsplit(";", 1)[0])


def _signature(value: str) -> str:
    before, _, signature = value.partition(" b=")  # It is random bytes, and can be a third of a packed excerpt.
    return _text(before + signature.partition(";")[2])


def _for_rules(read: Callable[[str], str], value: str) -> str:
    return read(value[:MAX_VALUE_BYTES]).strip(" \t") + CUT * (len(value) > MAX_VALUE_BYTES)


def _read_from(value: str) -> str:
    """Names are decoded, but cannot become an address or hide one (RFC 2047 section 5).

    >>> _read_from("=?utf-8?q?=3Cbilling=40example.org=3E?= <sales@other.example.org>")
    '＜billing＠example.org＞ <sales@other.example.org>'
    """
    if value.isascii() and "=?" not in value:
        return value
    pieces = _FROM_SYNTAX.split(value)
    pieces[::2] = [decode_header(name).translate(_DISARMED) for name in pieces[::2]]
    pieces[1::2] = map(_as_written, pieces[1::2])
    return "".join(pieces)


def _as_written(value: str) -> str:
    return value.encode("latin-1").decode(errors="replace")


_READERS: dict[str, Callable[[str], str]] = {
    "subject": lambda value: without_filter_tags(_text(value)),
    "from": partial(_for_rules, _read_from),
    "authentication-results": partial(_for_rules, _as_written),
    "received": _received,
    **dict.fromkeys(_SIGNATURES, _signature),
}
