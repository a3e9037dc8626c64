import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.mail.decoding import decode_text
from filterd.mail.reader import read_message
from tests.mail.samples import excerpt_of, multipart, part


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("UTF-7", "utf-7", "Grüße 🙂"),
        ("unicode-1-1-utf-7", "utf-7", "Grüße"),
        ("csUnicode11UTF7", "utf-7", "Grüße"),
        ("iso-2022-kr", "iso2022_kr", "안녕하세요"),
        ("hz-gb-2312", "hz", "你好"),
        ("ibm850", "cp850", "Grüße"),
        ("cp932", "cp932", "こんにちは"),
        ("utf-32", "utf-32", "Grüße"),
        *((label, "utf-8", "Grüße") for label in ("base64", "rot13", "unicode_escape", "idna", "mbcs")),
    ],
)
def test_a_declared_charset_is_honoured(label, codec, text):
    word = "".join(f"={byte:02X}" for byte in text.encode(codec))
    excerpt = excerpt_of(part(f"text/plain; charset={label}", text.encode(codec), f"Subject: =?{label}?q?{word}?="))
    assert excerpt.text == excerpt.header("subject") == text


@given(
    st.sampled_from(["utf-7", "iso-2022-jp-2", "iso-2022-kr", "hz", "utf-32"]),
    st.lists(st.sampled_from([b"+2AA", b"+3AA", b"-", b"\x1b.J", b"\x1bN", b"\x88", b"~{", b"\0\xd8\0\0"])).map(
        b"".join
    ),
)
def test_any_bytes_give_valid_unicode(label, raw):
    decode_text(raw, label).encode()


@pytest.mark.parametrize(
    ("charset", "text"), [("gbk", "会议通知"), ("shift_jis", "表　予定"), ("koi8-r", "Счёт"), ("iso-2022-jp", "予定")]
)
def test_a_raw_header_is_read_in_the_charset_of_the_body(charset, text):
    plain, file = part(f"text/plain; charset={charset}", b"a"), "Content-Disposition: attachment"
    others = part("text/plain; charset=cp1252", b"a", file), part("text/plain; charset=us-ascii", b"a")
    page = part("text/html", f"<meta charset={charset}>a".encode())
    for body in plain, page, multipart("mixed", *others, multipart("alternative", plain)):
        for codec in charset, "utf-8":
            excerpt = excerpt_of(f"From: {text} <a@example.org>\nSubject: {text}\n".encode(codec) + body)
            assert (excerpt.header("subject"), excerpt.header("from")) == (text, f"{text} <a@example.org>")


@pytest.mark.parametrize("declared", ["", "; charset=unknown", "; charset=utf-16"])
def test_no_charset_is_guessed(declared):
    assert excerpt_of(b"Subject: caf\xe9\n" + part(f"text/plain{declared}", b"a")).header("subject") == "caf\ufffd"


def test_a_charset_changes_no_id():
    """The value is the first release's."""
    raw = b"From: Andr\xe9 <a@example.org>\nSubject: =?utf-7?q?f+APw-r?=\n" + part("text/plain; charset=latin1", b"a")
    assert read_message(raw).id == "1c8aeae7224658239178a78facdbb5bc"
