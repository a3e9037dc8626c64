from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.protocols.smtp.paths import parse_recipient, parse_sender
from filterd.protocols.smtp.replies import RefusalError


@pytest.mark.parametrize(
    "address",
    [
        "",
        "Postmaster",
        "Billing@Example.ORG",
        '"front desk"@example.org',
        r'"a> SIZE=1 \"<b"@example.org',
        '"needlessly.quoted"@example.org',
        'odd"quote@example.org',
        "unquoted space@example.org",
        "@relay.example.org:sales@example.org",
        "sales@[IPv6:2001:db8::1]",
        "почта\u00a0@example.org",
        "caf\udce9@example.org",
        '"bell\a\f\x7f"@example.org',
        "x" * 300 + "@example.org",
    ],
)
def test_an_address_is_kept_as_it_came(address):
    path = parse_sender(f"FROM:<{address}> SIZE=12")
    assert (path.address, path.declared_size) == (address, 12)
    assert path.written_for({"SIZE"}) == f"<{address}> SIZE=12"


@pytest.mark.parametrize("argument", ["from: <a@example.org>", "FROM:a@example.org", "From : a@example.org  SIZE=1"])
def test_loose_spelling_is_understood(argument):
    assert parse_sender(argument).written_for(()) == "<a@example.org>"


@pytest.mark.parametrize(
    ("extensions", "written"),
    [
        ((), "<>"),
        (("DSN",), "<> ret=hdrs ENVID=Ab+2Bc"),
        (("8BITMIME", "SMTPUTF8", "AUTH"), "<> body=8bitmime SMTPUTF8 AUTH=<>"),
    ],
)
def test_parameters_go_only_to_a_server_that_offers_them(extensions, written):
    path = parse_sender("FROM:<> SIZE=1 body=8bitmime SMTPUTF8 ret=hdrs ENVID=Ab+2Bc AUTH=<>")
    assert path.written_for(extensions) == written


def test_the_original_recipient_need_not_be_a_whole_address():
    assert parse_recipient("TO:<root@example.org> ORCPT=rfc822;root").original_address == "root"
    assert parse_recipient("TO:<root@example.org>").original_address == ""


@pytest.mark.parametrize(
    ("argument", "code"),
    [
        ("", 501),
        ("FROM:", 501),
        ("TO:<a@example.org>", 501),
        ("FROM:<a@example.org", 501),
        ("FROM:<a@example.org>\rRSET", 501),
        ("FROM:<a\0@example.org>", 501),
        ("FROM:<> SIZE=big", 501),
        ("FROM:<> SIZE=" + "9" * 5000, 501),
        ("FROM:<> BODY=BINARYMIME", 501),
        ("FROM:<> NOTIFY=NEVER", 555),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_what_cannot_be_passed_on_is_refused(argument, code):
    with pytest.raises(RefusalError) as refusal:
        parse_sender(argument)
    assert refusal.value.reply.code == code


@given(st.text('<>"\\ a@\r\n', max_size=12))
def test_no_argument_becomes_two_lines(text):
    with suppress(RefusalError):
        assert len(parse_recipient(f"TO:<{text}>").written_for({"DSN"}).splitlines()) == 1
