import re
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from hypothesis import given, settings

from filterd.errors import InvalidInputError
from filterd.mail.message import Message
from filterd.mail.reader import read_lesson, read_message
from tests.mail.samples import BOM, LETTER, MBOX_LINE, crlf, multipart, odd_mail, part


def report(original, content_type):
    attached = part(f"{content_type}; x-spam-type=original", original, "Content-Disposition: inline")
    return b"Subject: [SPAM] Report\n" + multipart("mixed", part("text/plain", b"This may be spam."), attached)


@settings(max_examples=500)
@given(odd_mail)
def test_any_bytes_give_an_excerpt_that_can_be_stored(raw):
    message = read_message(raw)
    assert re.fullmatch("[0-9a-f]{32}", message.id)
    assert msgspec.msgpack.decode(msgspec.msgpack.encode(message), type=Message) == message
    structure = message.excerpt.structure
    assert len(set(structure)) == len(structure)
    assert " ".join(structure).split() == list(structure)


def test_threads_read_alike():
    pages = [part("text/html", b"<p class=a%d>text<i hidden>%d</i>" % (n, n) * 50) for n in range(200)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read_message, pages)) == [read_message(page) for page in pages]


@pytest.mark.parametrize("content_type", ["message/rfc822", "text/plain"])
def test_a_lesson_is_the_original_inside_a_spamassassin_report(content_type):
    assert read_lesson(crlf(MBOX_LINE + report(LETTER, content_type))) == read_message(LETTER)


def test_mail_being_scored_is_not_unwrapped():
    assert read_message(report(LETTER, "message/rfc822")).excerpt.text.startswith("This may be spam.")


def test_a_forwarded_message_is_a_lesson_as_it_stands():
    forwarded = multipart("mixed", part("text/plain", b"See below."), part("message/rfc822", LETTER))
    assert read_lesson(forwarded) == read_message(forwarded)


@pytest.mark.parametrize("raw", [b"", b" \r\n\t", BOM + b"\n"])
def test_nothing_is_no_lesson(raw):
    with pytest.raises(InvalidInputError, match="empty"):
        read_lesson(raw)
