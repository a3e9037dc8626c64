"""Canonical forms of text, addresses and networks, in which a rule's conditions are compared with a message."""

import re
import unicodedata
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address

# Joiners, fillers and variation selectors that Unicode does not count as format characters.
_BLANKS = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0000-\U000e0fff]")
# NFKC sorts a run of combining marks in quadratic time, so long runs are broken.
_LONG_RUN = re.compile(r"(?:[^\w\s]|[\uff9e\uff9f]){64}")
# Thai, Lao, Tibetan, Myanmar and Khmer. Chinese, Japanese and Korean are known by their width.
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff]")
_MAX_DOMAIN_LABEL = 63


def fold(text: str) -> str:
    r"""
    >>> fold("𝐅𝐫\u200b𝐞𝐞\n Straße")
    'free strasse'
    """
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _LONG_RUN.sub(r"\g<0> ", "".join(map(_visible, text))))
    # The capital İ folds to an i with a second dot.
    return " ".join(text.casefold().replace("i\u0307", "i").replace("’", "'").split())


def words(text: str) -> list[str]:
    """A punctuation mark or symbol is a word by itself, and so is each character of a script without spaces.

    >>> words("Win $100, 退款!")
    ['win', '$', '100', ',', '退', '款', '!']
    """
    return "".join(map(_set_apart, fold(text))).split()


def domain_name(domain: str) -> str:
    """The `idna` codec would not do: it gives faß.example the name of fass.example.

    >>> domain_name("Bücher.Example.")
    'xn--bcher-kva.example'
    """
    labels = unicodedata.normalize("NFC", domain.lower()).removesuffix(".").split(".")
    return ".".join(
        label if label.isascii() or len(label) > _MAX_DOMAIN_LABEL else f"xn--{label.encode('punycode').decode()}"
        for label in labels
    )


def mail_address(address: str) -> str:
    """
    >>> mail_address('"Billing"@Example.org')
    'billing@example.org'
    """
    local_part, _, domain = address.rpartition("@")
    return local_part.replace('"', "").lower() + "@" + domain_name(domain)


def mailbox(name: str) -> str:
    """An address or a login, without its +tag.

    >>> mailbox("<Desk+EU@Example.org>"), mailbox("Desk")
    ('desk@example.org', 'desk')
    """
    name = name.strip().removeprefix("<").removesuffix(">")
    local_part, at, domain = mail_address(name).rpartition("@") if "@" in name else (name.lower(), "", "")
    return (local_part.partition("+")[0] or local_part) + at + domain


def network_bits(address: IPv4Address | IPv6Address, host_bits: int = 0) -> str:
    """The IP version and the leading bits. An address is in a network if it starts with the network's bits.

    >>> network_bits(IPv6Address("::ffff:10.0.0.0"), host_bits=24)
    '400001010'
    """
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    return f"{address.version}{int(address):0{address.max_prefixlen}b}"[: 1 + address.max_prefixlen - host_bits]


@lru_cache(maxsize=8192)
def _visible(character: str) -> str:
    return "" if unicodedata.category(character) == "Cf" or _BLANKS.match(character) else character


@lru_cache(maxsize=8192)
def _set_apart(character: str) -> str:
    unspaced = unicodedata.east_asian_width(character) == "W" or _UNSPACED.match(character)
    return character if unicodedata.category(character)[0] in "LMN" and not unspaced else f" {character} "
