"""An excerpt laid out as stretches of text, each with the tag of its field. What is past a limit here is not read."""

from collections.abc import Collection
from functools import lru_cache
from zlib import crc32

from filterd.features.alphabet import normalize, normalize_ends
from filterd.features.presets import FIELDS
from filterd.mail.message import Excerpt

HASH_BITS = 28

MAX_HEADERS = 80
TEXT_START_CHARACTERS = 1000
TEXT_END_CHARACTERS = 800
_CHARACTERS = {"subject": 200, "address": 150, "received": 200, "header": 60, "url": 600, "structure": 1000}
# The limits above keep all stretches together under this.
MAX_CHARACTERS = 25_000
_HEADER_FIELDS = {
    **dict.fromkeys(("sender", "reply-to", "return-path", "to", "cc"), "address"),
    **dict.fromkeys(("received", "received-spf", "authentication-results"), "received"),
    # These two are read apart, so that a flood of other headers cannot push them out.
    **dict.fromkeys(("subject", "from"), ""),
}


def lay_out(excerpt: Excerpt, fields: frozenset[str]) -> tuple[list[int], list[str]]:
    """The subject and the body, which n-grams run across, and then whatever else `fields` need: tags, and texts."""
    body, quote = (excerpt.new_text, excerpt.quoted) if reads_as_reply(excerpt, fields) else (excerpt.text, "")
    tags = [_SUBJECT, _WORD]
    texts = [
        normalize(excerpt.header("subject"), _CHARACTERS["subject"]),
        normalize_ends(body, TEXT_START_CHARACTERS, TEXT_END_CHARACTERS),
    ]
    if quote:
        tags.append(tag("quote"))
        # Half as much as the new text, so that it cannot drown that, whatever weight a refit gives it.
        texts.append(normalize(quote, min(len(body), TEXT_START_CHARACTERS) // 2))
    for name, value in excerpt.headers[:MAX_HEADERS]:
        field, its_tag, characters = _place_of(name)
        if field in fields:
            tags.append(its_tag)
            texts.append(normalize(value, characters))
    for field, its_tag, text in (
        ("address", _FROM, excerpt.header("from")),
        ("url", _URL, " ".join(excerpt.urls)),
        ("structure", _STRUCTURE, " ".join(excerpt.structure)),
    ):
        if text and field in fields:
            tags.append(its_tag)
            texts.append(normalize(text, _CHARACTERS[field]))
    return tags, texts


def reads_as_reply(excerpt: Excerpt, fields: Collection[str]) -> bool:
    return bool(excerpt.new_text) and "quote" in fields


@lru_cache(maxsize=4096)
def _place_of(header: str) -> tuple[str, int, int]:
    """Its field, its tag, and how much of it is read."""
    field = _HEADER_FIELDS.get(header, "header")
    return (field, tag(field, header), _CHARACTERS[field]) if field else ("", 0, 0)


@lru_cache(maxsize=4096)
def tag(field: str, header: str = "") -> int:
    """The field's number, above a salt that keeps a word apart from the same word in another field or header.

    A quoted word has the slot of the same word in the body.
    """
    salt = "word" if field == "quote" else field
    return FIELDS.index(field) << HASH_BITS | crc32(f"{salt} {header}".encode()) >> (32 - HASH_BITS)


_SUBJECT, _WORD, _URL, _STRUCTURE = map(tag, ("subject", "word", "url", "structure"))
_FROM = tag("address", "from")
