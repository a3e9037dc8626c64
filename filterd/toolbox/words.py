"""Splits an excerpt into plain words, which unlike the model's hashed slots can be shown to a person."""

import re
from collections.abc import Hashable, Iterable
from typing import TypeVar
from unicodedata import normalize

import numpy as np
from scipy.sparse import csr_array

from filterd.mail.message import Excerpt

T = TypeVar("T", bound=Hashable)

FIELDS = ("subject", "body", "address", "url")
_ADDRESS_HEADERS = ("from", "reply-to", "to", "cc")
# Thai, kana and Han have no spaces, so each character is a word. Indic vowel signs are not `\w`, but belong to words.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?:[^\W{_UNSPACED}]+|[\u0900-\u0963\u0966-\u0dff])+|[{_UNSPACED}]")


def words(text: str) -> list[str]:
    """
    >>> words("Win, WIN 100 ｅｕｒｏｓ! 发票")
    ['win', 'win', '100', 'euros', '发', '票']
    """
    return _WORD.findall(normalize("NFKC", text).casefold())


def words_by_field(excerpt: Excerpt) -> dict[str, list[str]]:
    addresses = " ".join(map(excerpt.header, _ADDRESS_HEADERS))
    texts = excerpt.header("subject"), excerpt.text, addresses, " ".join(excerpt.urls)
    return dict(zip(FIELDS, map(words, texts), strict=True))


def fielded_words(excerpt: Excerpt) -> list[tuple[str, str]]:
    return [(field, word) for field, found in words_by_field(excerpt).items() for word in found]


def presence(messages: Iterable[Iterable[T]]) -> tuple[csr_array, list[T]]:
    """The binary document-term matrix, and the word of each column.

    >>> table, columns = presence([["a", "b", "a"], ["b"]])
    >>> table.toarray().tolist(), columns
    ([[1.0, 1.0], [0.0, 1.0]], ['a', 'b'])
    """
    columns: dict[T, int] = {}
    rows = [
        np.array([columns.setdefault(word, len(columns)) for word in dict.fromkeys(found)], np.int32)
        for found in messages
    ]
    starts = np.cumsum([0, *map(len, rows)])
    held = np.concatenate([np.empty(0, np.int32), *rows])
    return csr_array((np.ones(len(held)), held, starts), (len(rows), len(columns))), list(columns)
