"""Slots back to the text of their tokens, so that a verdict can be explained. Names are mail text: escape them."""

from unicodedata import normalize

import numpy as np

from filterd.features.presets import FIELDS
from filterd.features.spans import HASH_BITS, MAX_HEADERS, SHOUTED, find_spans, tag
from filterd.features.tokenizer import hash_spans
from filterd.mail.message import Excerpt


def name_slots(excerpt: Excerpt, fields: tuple[str, ...], bits: int) -> list[str]:
    """A name for each slot that `Tokens.slots` gives, in its order. Of tokens that share a slot, the first is named.

    >>> sorted(name_slots(Excerpt(headers=(("to", "Billing"),), text="Pay NOW"), ("word", "address"), 20))
    ['NOW', 'now', 'pay', 'to: billing', 'to: billing ¶', 'to: ¶', 'to: ¶ billing', '¶']
    """
    spans = find_spans(excerpt, frozenset(fields))
    text = "".join(map(chr, spans.points.tolist()))
    prefixes = _prefixes(excerpt, fields)
    shouted = {plain ^ SHOUTED: prefix for plain, prefix in prefixes.items()}

    def name(token: int) -> str:
        written = normalize("NFC", text[spans.befores[token] + 1 : spans.lasts[token] + 1])
        its_tag = int(spans.tags[token])
        return shouted[its_tag] + written if its_tag in shouted else prefixes[its_tag] + written.lower()

    keys, firsts = np.unique(hash_spans(spans) >> (HASH_BITS - bits), return_index=True)
    return [name(token) for field in fields for token in firsts[keys >> bits == FIELDS.index(field)]]


def _prefixes(excerpt: Excerpt, fields: tuple[str, ...]) -> dict[int, str]:
    """For each tag that may occur, the name of its header."""
    headers = {"from", *(name for name, _ in excerpt.headers[:MAX_HEADERS])}
    prefixes = {tag(field, header): f"{header}: " for field in fields for header in headers}
    return prefixes | {tag(field): "" for field in fields}
