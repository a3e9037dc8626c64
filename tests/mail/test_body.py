import base64
from email.message import EmailMessage

import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.mail import mime
from filterd.mail.urls import MAX_URL_CHARACTERS, MAX_URLS
from tests.mail.samples import crlf, excerpt_of, multipart, part

BASE64 = "Content-Transfer-Encoding: base64"
PLAIN = part("text/plain", b"plain words")
HTML = part("text/html", b"<p>rich words")

SHOWN = {
    "no headers": (b"Just three words", "Just three words"),
    "prose that starts with From": (b"From here on\nwe walk", "From here on we walk"),
    "no body": (b"Subject: a", ""),
    "no blank line": (b"Subject: a\nthe text", "the text"),
    "bare returns": (b"Subject: a\rTo: b\r\rthe\rtext", "the text"),
    "two content types": (b"Content-Type: text/html\n" + part("image/png", b"<b>first</b>"), "first"),
    "a type that is none": (part("nonsense; name*", b"text"), "text"),
    "base64 without padding": (part("text/plain", b"dGV4\ndA", BASE64), "text"),
    "base64 cut short": (part("text/plain", b"dGV4d", BASE64), "tex"),
    "base64 line by line": (part("text/plain", b"dGU=\neHQ=\n", BASE64), "text"),
    "base64 with a footer": (part("text/plain", b"dGV4dA==\n\n-- \nThe list\n", BASE64), "text"),
    "soft breaks": (part("text/plain", b"t= \nex=\nt =3D", "Content-Transfer-Encoding: Quoted-Printable"), "text ="),
    "mixed": (multipart("mixed", PLAIN, HTML), "plain words rich words"),
    "a decoy plain part": (multipart("alternative", PLAIN, HTML), "rich words"),
    "a decoy that comes last": (multipart("alternative", HTML, PLAIN), "rich words"),
    "a decoy of an unknown type": (multipart("alternative", PLAIN, part("text/x-a", b"decoy")), "plain words"),
    "an empty plain part": (multipart("alternative", part("text/plain", b""), HTML), "rich words"),
    "an empty HTML part": (multipart("alternative", PLAIN, part("text/html", b"<p> </p>")), "plain words"),
    "a picture alone": (
        multipart("alternative", PLAIN, part("text/html", b"<img src=//example.org/a>")),
        "plain words",
    ),
    "related": (multipart("alternative", PLAIN, multipart("related", HTML, boundary="edge2")), "rich words"),
    "never closed": (
        multipart("mixed", part("multipart/mixed; boundary=in", b"--in\n" + PLAIN), HTML),
        "plain words rich words",
    ),
    "a boundary never used": (part("multipart/mixed; boundary=a", b"the text"), "the text"),
    "a boundary inside a line": (multipart("mixed", b"\na --edge\n--edged"), "a --edge --edged"),
    "a boundary in sections": (part("multipart/mixed; boundary*1=b; boundary*0=a", b"--ab\n\ntext\n--ab--"), "text"),
    "a message": (multipart("mixed", part("message/rfc822", b"Subject: Inner\n" + HTML)), "Inner rich words"),
    "a digest": (multipart("digest", b"\nSubject: Inner\n\ntext"), "Inner text"),
}


@pytest.mark.parametrize("save", [bytes, crlf])
@pytest.mark.parametrize("case", SHOWN)
def test_the_text_is_what_a_reader_sees(case, save):
    raw, text = SHOWN[case]
    assert excerpt_of(save(raw)).text == text


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("iso-8859-8-i", "iso8859-8", "שלום"),
        ("windows-874", "cp874", "สวัสดี"),
        ("ks_c_5601-1987", "cp949", "똠방"),
        ("gb2312", "gbk", "發票"),
        ('"ISO-2022-JP"', "iso2022_jp_ext", "請求ｶﾅ"),
        ("iso-8859-1", "cp1252", "€5"),
        ("utf-16", "utf-16", "text"),
        ("utf-16", "utf-16-be", "\ufefftext"),
        ("iso-2022-kr", "ascii", "text"),
        ("rot13", "utf-8", "naïve"),
        ("", "utf-8", "naïve"),
    ],
)
def test_charsets(label, codec, text):
    assert excerpt_of(part(f"text/plain; charset={label}", text.encode(codec))).text == text.lstrip("\ufeff")


def test_html_may_name_its_own_charset():
    assert excerpt_of(part("text/html", '<meta charset="koi8-r">да'.encode("koi8-r"))).text == "да"


def test_attachments_are_described_and_not_read():
    excerpt = excerpt_of(
        multipart(
            "mixed",
            PLAIN,
            part(
                "text/plain", b"secret http://example.org/", "Content-Disposition: attachment; filename*=utf-8''a.TXT"
            ),
            part('application/zip; name="=?utf-8?q?a=2Epdf=2Eexe?="', base64.b64encode(b"secret"), BASE64),
        )
    )
    assert (excerpt.text, excerpt.urls) == ("plain words", ())
    assert {"file.txt", "file.exe", "application/zip;encoding=base64", "text/plain;attachment"} <= {*excerpt.structure}


def test_ciphertext_is_not_words():
    armour = b"-----BEGIN PGP MESSAGE-----\n\n" + base64.encodebytes(bytes(range(200))) + b"=abcd\n-----END PGP"
    excerpt = excerpt_of(b"\nBefore\n" + armour + b" MESSAGE-----\nafter")
    assert excerpt.text == "Before -----BEGIN PGP MESSAGE----- -----END PGP MESSAGE----- after"
    assert "pgp-armour" in excerpt.structure


@pytest.mark.parametrize("encode", [bytes, base64.encodebytes])
@pytest.mark.parametrize("padding", [b"calm " * 5000, b"calm " * 500_000, b" " * 2_000_000], ids=len)
def test_padding_pushes_out_neither_end(padding, encode):
    fields = [] if encode is bytes else [BASE64]
    text = excerpt_of(part("text/plain", encode(b"first " + padding + b" last"), *fields)).text
    assert (text[:6], text[-5:]) == ("first ", " last")
    assert len(text) <= 12_000


def test_text_after_a_large_attachment_is_found():
    assert excerpt_of(multipart("mixed", part("image/png", b"QUJD\n" * 1_000_000, BASE64), PLAIN)).text == "plain words"


def test_urls_are_distinct_and_bounded():
    many = b" ".join(b"http://example.org/%d" % number for number in range(100))
    urls = excerpt_of(b"\n<https://example.org/a>, https://example.org/a. ftp://" + b"a" * 999 + b" " + many).urls
    assert urls[:3] == ("https://example.org/a", "ftp://".ljust(MAX_URL_CHARACTERS, "a"), "http://example.org/0")
    assert len(urls) == MAX_URLS


def test_nesting_and_parts_are_bounded():
    nested = b"".join(part(f"multipart/mixed; boundary=b{n}x", b"--b%dx\n" % n) for n in range(10_000)) + PLAIN
    assert len(list(mime.parse(nested).walk())) == mime.MAX_DEPTH + 1
    assert excerpt_of(nested).text.endswith("plain words")
    assert len(list(mime.parse(multipart("mixed", *[PLAIN] * 10_000)).walk())) == mime.MAX_PARTS


texts = st.text(st.characters(categories=["L", "N", "P", "Zs"]), min_size=1, max_size=100)


@given(texts, st.sampled_from(["8bit", "base64", "quoted-printable"]), st.lists(st.binary(), max_size=3))
def test_what_the_standard_library_writes_is_read_back(text, encoding, attachments):
    message = EmailMessage()
    message.set_content(text, cte=encoding)
    for attachment in attachments:
        message.add_attachment(attachment, "application", "pdf", filename="a.pdf")
    raw = message.as_bytes()
    assert [found.media_type for found in mime.parse(raw).walk()] == [
        sent.get_content_type() for sent in message.walk()
    ]
    assert excerpt_of(raw).text == " ".join(text.split())
