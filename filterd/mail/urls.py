"""Finds the URLs in a message. They are only ever text: none is fetched or resolved."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

MAX_URLS = 50
MAX_URL_CHARACTERS = 200
_MAX_CANDIDATES = 2000

_REST = rf"""[!#-&(-;=?-~\w]{{1,{MAX_URL_CHARACTERS}}}"""
# Each pattern opens with a literal, which is searched for many times faster than a choice of schemes.
_AFTER_SCHEME = re.compile(rf"://(?i:(?<=(https)...)|(?<=(http)...)|(?<=(ftp)...)){_REST}")
_BARE_HOST = re.compile(rf"www\.(?<![\w/.@-]....){_REST}")
_LINK = re.compile(r"(?:https?:|ftp:|mailto:|//|www\.)", re.IGNORECASE)


def find_urls(links: Sequence[str], text: str) -> tuple[str, ...]:
    """The distinct ones among an HTML part's `links`, then among those that `text` spells out.

    >>> find_urls(["cid:logo", " https://example.org/a "], "See www.example.org, or (HTTP://example.org/b).")
    ('https://example.org/a', 'HTTP://example.org/b', 'www.example.org')
    """
    linked = ("".join(link[: 2 * MAX_URL_CHARACTERS].split()) for link in links)
    urls: dict[str, None] = {}
    for url in islice(chain(filter(_LINK.match, linked), _spelled_out(text)), _MAX_CANDIDATES):
        urls[url[:MAX_URL_CHARACTERS]] = None
        if len(urls) == MAX_URLS:
            break
    return tuple(urls)


def _spelled_out(text: str) -> Iterator[str]:
    for match in chain(_AFTER_SCHEME.finditer(text), _BARE_HOST.finditer(text)):
        yield text[match.start(match.lastindex or 0) : match.end()].rstrip(".,;:!?)]")
