from ipaddress import ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.rules.rulebook import Rule
from tests.rules.books import fired, holds, rulebook


@pytest.mark.parametrize(
    ("text", "fires"),
    [
        ("my invoice needs a refund", True),
        ("credit my invoice", True),
        ("my invoice", False),
        ("a refund, a credit", False),
        ("my invoice needs a refund after the crash", False),
    ],
)
def test_has_all_and_any_but_not(text, fires):
    rule = {"name": "r", "label": "spam", "has": ["my", "invoice"], "has_any": ["refund", "credit"], "but_not": "crash"}
    assert bool(fired(rulebook(rule), text=text)) == fires


def test_the_first_ordered_rule_fires_alone_or_else_every_weighted_one():
    book = rulebook(
        {"name": "up", "label": "SALES", "weight": 2, "has": ["price"]},
        {"name": "first", "label": "billing", "has": ["refund"]},
        {"name": "second", "label": "sales", "has_any": ["refund", "quote"]},
        {"name": "down", "label": "billing", "weight": -0.5, "has": ["price"]},
        labels=["Billing", "Sales"],
    )
    assert book.rules[:2] == (Rule("up", "Sales", 2.0), Rule("first", "Billing", None))
    assert fired(book, text="price refund") == ["first"]
    assert fired(book, text="price quote") == ["second"]
    assert fired(book, text="price") == ["up", "down"]
    assert fired(book, text="hello") == fired(rulebook(), text="refund") == []


@pytest.mark.parametrize(
    ("condition", "text", "fires"),
    [
        ("refund", "A REFUND.", True),
        ("refund", "refunds, nonrefund", False),
        ("refund", "ｒｅｆ\u200bｕ\u00adｎ\ufe0fｄ", True),
        ("Past  due", "past\n\u00a0due", True),
        ("past due", "past, due; due past", False),
        ("straße", "STRASSE", True),
        ("istanbul", "İSTANBUL", True),
        ("café", "cafe\u200d\u0301", True),
        ("cafe", "café", False),
        ("can't", "can’t", True),
        ("c++", "in C++.", True),
        ("c++", "in C.", False),
        ("words:10:30", "at 10:30", True),
        ("退款", "我要退款了", True),
        ("退款", "退还款项", False),
        ("vip", "成为VIP会员", True),
        ("パス", "ﾊﾟｽﾜｰﾄﾞ", True),
        ("환불", "환불을 원합니다", True),
        ("คืนเงิน", "ขอคืนเงินครับ", True),
        ("कम", "कमी", False),
    ],
)
def test_words_are_whole_however_they_are_written(condition, text, fires):
    assert holds(condition, text=text) == fires


def test_words_are_in_the_subject_or_the_text_but_not_across_them():
    assert holds("urgent", "Subject: =?utf-8?q?Urgent?=")
    assert holds("Subject: urgent", "Subject: Urgent!")
    assert not holds("subject:urgent", "Subject: Hello", text="urgent")
    assert not holds("past due", "Subject: past", text="due")


def test_a_header_is_present_or_contains_text():
    assert holds("header:List-Id", "list-id:")
    assert not holds("header:list-id", "X-List-Id: a", text="List-Id: a")
    assert holds("header:received:Relay", "Received: from a", "Received: from RELAY7")
    assert not holds("header:received:a from", "Received: from a", "Received: from b")
    assert holds("header:list-help:mailto:help", "List-Help: <mailto:help@example.org>")


@pytest.mark.parametrize(
    ("network", "client", "fires"),
    [
        ("192.0.2.0/24", "192.0.2.255", True),
        ("192.0.2.0/24", "192.0.3.0", False),
        ("192.0.2.7", "::ffff:192.0.2.7", True),
        ("::ffff:192.0.2.0/120", "192.0.2.7", True),
        ("2001:DB8::/32", "2001:db8::1", True),
        ("::/0", "192.0.2.7", False),
        ("0.0.0.0/0", "", False),
        ("0.0.0.0/0", "unknown", False),
    ],
)
def test_the_client_comes_from_the_envelope(network, client, fires):
    assert holds(f"client:{network}", "Received: from a ([192.0.2.7])", client=client) == fires


@given(st.ip_addresses(v=4), st.integers(0, 32), st.integers(0, 31))
def test_networks_agree_with_the_standard_library(address, length, bit):
    network, client = ip_network((address, length), strict=False), type(address)(int(address) ^ 1 << bit)
    assert holds(f"client:{network}", client=str(client)) == (client in network)


_WORDS = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=6).map(" ".join)


@given(st.lists(_WORDS, max_size=8), _WORDS)
def test_overlapping_phrases_are_all_found(phrases, text):
    book = rulebook(*({"name": str(n), "label": "spam", "weight": 1, "has": [it]} for n, it in enumerate(phrases)))
    assert fired(book, text=text) == [str(n) for n, phrase in enumerate(phrases) if f" {phrase} " in f" {text} "]


def test_a_long_list():
    book = rulebook(
        {"name": "block", "label": "spam", "has_any": [f"sender:{n}.other.example.org" for n in range(5000)]}
    )
    assert fired(book, "From: a@4999.other.example.org") == ["block"]
    assert fired(book, "From: a@5000.other.example.org") == []
