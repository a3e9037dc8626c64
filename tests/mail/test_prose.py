"""Text that only looks like headers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.mail.reader import read_message, read_text
from filterd.mail.stamp import stamp
from tests.mail.samples import MBOX_LINE, crlf

DELIVERY = (
    b"Received: by mx.example.org\nMessage-ID: <1@example.org>\nDate: Mon, 2 Mar 2026 09:00:00 +0000\nStatus: RO\n"
)
FORMS = [
    b"Subject: Help\nMessage: %b\n",
    b"Name: Ann\nE-mail: ann@example.org\nSubject: Help\nMessage: %b",
    b"From: ann@example.org\nSubject: Help\nMessage: %b\n",
    b"Subject: Help\nMessage: %b\n\nA second paragraph.\n",
    b"Subject: Help\nStatus: %b\nPhone: 1\n",
    b"Name: Ann\nError: %b\n",
    b"Status: %b",
    b"Date: %b\n\nPlease help.",
    b"Received: %b",
    b"To: %b",
    b"Subject: Help\nSubject: %b\nName: Ann",
    b"Step: one\n" * 200 + b"Error: %b\n",
    b"Log: " + b"word " * 8000 + b"%b\n",
]


@pytest.mark.parametrize("form", FORMS, ids=lambda form: repr(form[:40]))
def test_a_form_has_an_id_of_its_own_wherever_it_goes(form):
    raw = form % b"card stolen"
    assert read_message(raw).id != read_message(form % b"parcel late").id
    copies = crlf(raw), MBOX_LINE + raw, stamp(raw, [("X-Filterd-Spam", "ham")]), DELIVERY + raw
    assert {read_text(raw).id, *(read_message(copy).id for copy in copies)} == {read_message(raw).id}


@pytest.mark.parametrize(
    "form",
    [
        *FORMS[:-1],
        b"From: %b",
        b"X-ray: %b",
        b"Subject: Help\nOrder-Note: %b",
        b"From: ann@example.org\nSubject: Help\nMessage: %b\n\nA second paragraph.",
    ],
    ids=lambda form: repr(form[:40]),
)
def test_a_form_loses_no_words(form):
    assert "card stolen" in read_message(form % b"card stolen").excerpt.text


@pytest.mark.parametrize(
    "head",
    [
        b"",
        b"To: desk\nDate: 2 March\n",
        b"Organization: Example\nImportance: high\nThread-Topic: Lunch\n",
        b"From: ann@example.org\nMIME-Version: 1.0\nCampaign: 7\n",
    ],
)
def test_mail_with_few_headers_is_still_mail(head):
    message = read_message(head + b"Subject: Lunch\n\nAt noon.\n")
    assert (message.excerpt.text, message.former_id) == ("At noon.", "")


@given(st.lists(st.lists(st.text("abc", min_size=1), min_size=1, max_size=3).map(tuple), unique=True, max_size=5))
def test_different_answers_never_share_an_id(answers):
    forms = ["Subject: Help\n" + "".join(f"Answer: {word}\n" for word in words) for words in answers]
    assert len({read_message(form.encode()).id for form in forms}) == len(forms)
