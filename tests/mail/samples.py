"""Small builders of mail for the tests of this folder."""

from hypothesis import strategies as st

from filterd.mail.message import Excerpt
from filterd.mail.reader import read_message

LETTER = (
    b"From: Billing <billing@example.org>\n"
    b"To: reader@example.org\n"
    b"Subject: Your invoice for the month of March\n"
    b"\n"
    b"The invoice is ready.\n"
    b"\n"
    b"From now on it comes by mail.\n"
)
MBOX_LINE = b"From billing@example.org  Mon Mar  2 09:00:00 2026\n"
BOM = b"\xef\xbb\xbf"

_FRAGMENTS = [
    *[b"\n", b"\n", b"\r\n", b"\r", b" ", b"\t", b":", b"\0", b"\xff", b"\x1b$B", b"=", b".", b"word", BOM, MBOX_LINE],
    *[b"From: a@example.org\n", b"Subject: ", b"[SPAM]", b"From ", b"X-Spam-Flag: YES", b"x-filterd-id :", b"A: b\n"],
    *[b"Content-Type: multipart/mixed; boundary=b\n", b"\n--b\n", b"\n--b--\n", b"Content-Type: message/rfc822\n"],
    *[b"Content-Type: text/html", b"; charset=utf-16", b"; charset=iso-2022-jp", b"; name*", b"*0*=%ff", b'"', b"'"],
    *[b"Content-Transfer-Encoding: base64\n", b"=?utf-8?b?", b"=?utf-16?q?=00=D8", b"?=", b"http://", b"&#xD800;"],
    *[b"<", b">", b"<p ", b"<b hidden>", b"<style>", b"<!--", b"-->", b"href=", b"style=font-size:0", b"<table>"],
]
odd_mail = st.lists(st.sampled_from(_FRAGMENTS) | st.binary(max_size=3), max_size=30).map(b"".join)


def crlf(raw: bytes) -> bytes:
    return raw.replace(b"\n", b"\r\n")


def part(content_type: str, body: bytes, *fields: str) -> bytes:
    return "".join(f"{field}\n" for field in (f"Content-Type: {content_type}", *fields)).encode() + b"\n" + body


def multipart(subtype: str, *parts: bytes, boundary: str = "edge") -> bytes:
    delimiter = f"\n--{boundary}".encode()
    body = b"A preamble." + b"".join(delimiter + b"\n" + inner for inner in parts) + delimiter + b"--\nAn epilogue.\n"
    return part(f'multipart/{subtype}; boundary="{boundary}"', body)


def excerpt_of(raw: bytes) -> Excerpt:
    return read_message(raw).excerpt
