import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filterd.mail import scan
from filterd.mail.reader import read_message
from filterd.mail.stamp import stamp
from tests.mail.samples import BOM, LETTER, MBOX_LINE, crlf, odd_mail

GAINED = b"Return-Path: <a@example.org>\nDelivered-To: b@example.org\nReceived: by mx;\n\tMon, 2 Mar 2026\n"


def id_of(raw):
    return read_message(raw).id


def test_the_id_stays_the_same_across_releases():
    assert id_of(LETTER) == "e052dc8e96d0eb236172fe1c0e385e82"


@pytest.mark.parametrize(
    "copy",
    [
        crlf(LETTER),
        LETTER.replace(b"\n", b"\r"),
        BOM + LETTER,
        BOM + MBOX_LINE + LETTER,
        GAINED + LETTER,
        GAINED + BOM + LETTER,
        GAINED + MBOX_LINE + LETTER,
        b"Date: Mon, 2 Mar 2026\nMessage-ID: <a@example.org>\n" + LETTER,
        LETTER.replace(b"for the", b"for\n\tthe").replace(b"Billing <", b"Billing\n <"),
        LETTER.replace(b"Subject: ", b"Subject: ***SPAM*** "),
        LETTER.replace(b"Subject: Your", b"Subject: =?utf-8?q?[SPAM]_Your?="),
        LETTER.replace(b"\nFrom now", b"\n>From now"),
        LETTER + b"\n\n",
        LETTER.rstrip(),
    ],
)
def test_a_copy_has_the_same_id(copy):
    assert id_of(copy) == id_of(LETTER)


def test_other_messages_have_other_ids():
    changes = [(b"billing@", b"sales@"), (b"March", b"M\xe4rz"), (b"March", b"M\xe5rz"), (b"ready", b"Ready")]
    changes += [(b"is ready", b"is\nready"), (b"March\n\nThe", b"March The\n\n"), (b"From now", b"> From now")]
    assert len({id_of(LETTER), *(id_of(LETTER.replace(*change)) for change in changes)}) == len(changes) + 1


def test_the_whole_body_counts():
    half = b"line\n" * 500_000
    assert id_of(LETTER + half + b"a" + half) != id_of(LETTER + half + b"b" + half)


@pytest.mark.parametrize("line", [b"From a\n", b"a" * 600_000 + b"\nFrom a\n"], ids=len)
@pytest.mark.parametrize("shift", range(9))
def test_a_long_body_has_the_same_id_wherever_it_is_cut(line, shift):
    raw = LETTER + b"a" * shift + b"\n" + line * (3 * scan.WINDOW // len(line))
    assert id_of(crlf(raw.replace(b"\nFrom ", b"\n>From "))) == id_of(raw)


@settings(max_examples=500)
@given(odd_mail, st.booleans())
def test_the_delivered_copy_has_the_same_id(raw, shadow):
    stamped = stamp(raw, [("X-Filterd-Spam", "ham")], shadow=shadow)
    relayed = re.sub(rb"(?:\r\n|\r|\n)(?=\.)", b"\r\n", stamped) + b"\r\n"
    assert id_of(stamped) == id_of(relayed) == id_of(raw)


def test_a_forms_labels_may_have_hyphens():
    form = b"Subject: Help\nyour-message: %b\n\nSent by a form"
    first, second = (read_message(form % words) for words in (b"a refund", b"a new card"))
    assert (first.id != second.id, first.excerpt.text) == (True, "your-message: a refund Sent by a form")


def test_mail_with_comments_keeps_its_id_on_delivery():
    raw = b"From: a@example.org\nComments: none\nSubject: Hi\n\nText"
    assert read_message(raw).id == read_message(b"Received: from a by b\n" + raw).id
