import email
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filterd.mail.stamp import splice, stamp
from tests.mail.samples import BOM, LETTER, MBOX_LINE, crlf, odd_mail
from tests.support.signing import sign, verifies

OURS = [("X-Filterd-Spam", "ham")]
LINE = b"X-Filterd-Spam: ham\n"
FORGED = [b"X-Spam-Flag: NO\n", b"x-SPAM-status \t: No,\n\tscore=0\n more\n", b"X-FILTERD-Route:sales\n"]
INNOCENT = [
    b"X-Spam-Level: *\n",
    b"X-Spam-Flags: a\n",
    b"X-Filterd: a\n",
    b"To: a,\n X-Spam-Flag: YES\n",
    b"A: \xff\0\n",
]


@pytest.mark.parametrize("save", [bytes, crlf])
@pytest.mark.parametrize(
    ("raw", "stamped"),
    [
        (LETTER, LINE + LETTER),
        (MBOX_LINE + LETTER, MBOX_LINE + LINE + LETTER),
        (BOM + LETTER, LINE + BOM + LETTER),
        (BOM + FORGED[0] + LETTER, LINE + LETTER),
        (b"To: a\nSubject: no body", LINE + b"To: a\nSubject: no body"),
        (b"To: a\nX-Spam-Flag: YES", LINE + b"To: a\n"),
        (b"\nX-Spam-Flag: text\n", LINE + b"\nX-Spam-Flag: text\n"),
        (b"no headers\nX-Spam-Flag: text", LINE + b"\nno headers\nX-Spam-Flag: text"),
        (b" indented\n", LINE + b"\n indented\n"),
        (b"From here on\nwe walk", LINE + b"\nFrom here on\nwe walk"),
        (b"To: a\nstray\nX-Spam-Flag: YES\n\ntext", LINE + b"To: a\nstray\n\ntext"),
        (b"To: a\rX-Spam-Flag: YES\n\ntext", LINE + b"To: a\n\ntext"),
    ],
)
def test_our_headers_go_on_top(raw, stamped, save):
    assert stamp(save(raw), OURS) == save(stamped)


def test_a_message_without_a_line_end_gets_those_of_the_wire():
    assert stamp(b"", OURS) == crlf(LINE)
    assert stamp(b"text", OURS) == crlf(LINE + b"\ntext")


@given(st.lists(st.sampled_from(FORGED + INNOCENT)), odd_mail, st.sampled_from([bytes, crlf]), st.booleans())
def test_only_forged_verdicts_are_removed(fields, body, save, shadow):
    removed = FORGED[2:] if shadow else FORGED
    kept = [field for field in fields if field not in removed]
    stamped = stamp(save(b"".join([*fields, b"\n"])) + body, OURS, shadow=shadow)
    assert stamped == save(b"".join([LINE, *kept, b"\n"])) + body


def test_no_flood_of_headers_hides_a_forgery():
    padding = b"A: b\n" * 300_000
    assert stamp(padding + FORGED[0] * 5000 + LETTER, OURS) == LINE + padding + LETTER


@settings(max_examples=300)
@given(odd_mail)
def test_another_parser_finds_our_verdict_and_no_other(raw):
    fields = email.message_from_bytes(stamp(b"To: a\n" + raw, OURS)).items()
    assert [field for field in fields if re.match("(?i)x-filterd-|x-spam-flag$", field[0])] == OURS


def test_a_value_cannot_add_a_header():
    assert stamp(LETTER, [("X-Filterd-Route", "a\r\nBcc: b")]) == b"X-Filterd-Route: a Bcc: b\n" + LETTER


@pytest.mark.needs("openssl")
@pytest.mark.parametrize("canonical", [b"simple", b"relaxed"])
def test_dkim_still_verifies(canonical):
    raw = crlf(FORGED[0] + FORGED[2] + LETTER.replace(b"for the", b"for \n\t the") + b".dot \xff  \n")
    stamped = stamp(sign(raw, canonical), OURS)
    assert verifies(stamped)
    assert not verifies(stamped.replace(b"ready", b"late"))


def test_the_body_is_not_copied():
    raw = b"X-Spam-Flag: NO\r\nSubject: Hello\r\n\r\nHello.\r\n"
    top, rest = splice(raw, [("X-Filterd-Spam", "ham")])
    assert (top, rest) == (b"X-Filterd-Spam: ham\r\nSubject: Hello\r\n", b"\r\nHello.\r\n")
    assert rest.obj is raw
