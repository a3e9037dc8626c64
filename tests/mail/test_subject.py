import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from filterd.config.schema import SUBJECT_TAGS, SpamConfig
from filterd.mail.reader import read_message
from filterd.mail.subject import splice_and_tag

FROM, BODY = b"From: sales@example.org\r\n", b"\r\nSubject: in the body\r\n"
PIECES = [
    b" ",
    b"\r\n\t",
    b"\r",
    b"*",
    b":",
    b"spam",
    b"[Spam]",
    b"caf\xe9",
    b"=?utf-8?b?W1NQQU1d?=",
    b"=?utf-8?q?=C3?=",
]


def with_tag(raw, tag):
    return bytes(splice_and_tag(raw, [], tag))


@pytest.mark.parametrize(
    ("field", "tagged"),
    [
        (b"Subject: Hello\r\n", b"Subject: [SPAM] Hello\r\n"),
        (b"SUBJECT :\r\n\tHello,\r\n you\r\nSubject: 2\r\n", b"SUBJECT : [SPAM] Hello,\r\n you\r\nSubject: 2\r\n"),
        (b"Subject:\r\n", b"Subject: [SPAM]\r\n"),
        (b"Subject: Re: [SPAM] Hello\r\n", b"Subject: [SPAM] Re: [SPAM] Hello\r\n"),
        (b"Subject: [spam] Hello\r\n", None),
        (b"Subject: =?utf-8?q?=5BSPAM=5D_Hello?=\r\n", None),
        pytest.param(b"Subject: " + b"x" * 40_000 + b"\r\n", None, id="enormous"),
    ],
)
def test_the_tag_goes_before_the_first_subject(field, tagged):
    assert with_tag(FROM + field + BODY, "[SPAM]") == FROM + (tagged or field) + BODY


def test_a_missing_subject_becomes_the_tag():
    tagged = with_tag(FROM + BODY, "[SPAM]")
    assert tagged == b"Subject: [SPAM]\r\n" + FROM + BODY
    assert read_message(tagged).id == read_message(FROM + BODY).id


@given(
    st.from_regex(SUBJECT_TAGS, fullmatch=True),
    st.sampled_from([FROM, b"Refund: I paid twice\r\n"]),
    st.lists(st.sampled_from(PIECES)).map(b"".join),
)
def test_any_allowed_tag_is_put_on_once_and_changes_neither_id_nor_excerpt(tag, first, subject):
    raw = first + b"Subject:" + subject + b".\r\n" + BODY
    tagged = with_tag(raw, tag)
    assert read_message(tagged) == read_message(raw)
    assert with_tag(tagged, tag) == tagged


@pytest.mark.parametrize("tag", ["SPAM:", "[Werbung]", "[SPAM] buy", " "])
def test_a_tag_that_would_become_a_feature_is_refused(tag):
    with pytest.raises(ValidationError, match=r"such as \[SPAM\]"):
        SpamConfig(subject_tag=tag)
