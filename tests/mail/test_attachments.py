import base64

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from filterd.config.schema import SpamConfig
from filterd.engine.scoring.classifier import recipe_for, sample_of
from filterd.features.tokenizer import name_slots
from filterd.mail.message import Envelope
from filterd.store.packing import pack_excerpt, unpack_excerpt
from tests.mail.samples import excerpt_of, multipart, odd_mail, part
from tests.rules.books import rulebook

RECIPE = recipe_for(SpamConfig())
LINK = "https://pay.example.org/x"
PAGE = f'<html><p>Settle the quokka fee</p><form action="{LINK}?user=7"></form>'
INVITATION = f"BEGIN:VCALENDAR\r\nUID:7\r\nSUMMARY;LANGUAGE=en:Settle the quo\r\n kka fee\r\nURL:{LINK}\r\n"
FILES = {
    "a page": ("text/html", "a.html", PAGE.encode()),
    "a page that claims to be an image": ("image/png", "a.png", PAGE.encode()),
    "a page that claims to be a signature": ("application/pgp-signature", "a.asc", PAGE.encode()),
    "a page in UTF-16": ("application/octet-stream", "a", PAGE.encode("utf-16")),
    "a page behind binary padding": ("application/pdf", "a.pdf.HTM", b"<!--" + b"\1" * 5000 + b"-->" + PAGE.encode()),
    "a drawing": ("image/svg+xml", "a.svg", f'<svg><a href="{LINK}"><text>Settle the quokka fee</text></a>'.encode()),
    "an invitation": ("application/octet-stream", "a.ics", INVITATION.encode()),
    "text": ("application/x-unknown", "a.dat", f"Settle the quokka fee {LINK}".encode()),
}


def with_file(media_type, name, content):
    fields = f'Content-Disposition: attachment; filename="{name}"', "Content-Transfer-Encoding: base64"
    return multipart(
        "mixed", part("text/plain", b"See the file."), part(media_type, base64.encodebytes(content), *fields)
    )


@pytest.mark.parametrize("file", FILES.values(), ids=FILES)
def test_a_file_is_read_by_the_model_and_by_rules_but_stored_only_as_hashes(file):
    excerpt = excerpt_of(with_file(*file))
    assert (excerpt.text, excerpt.attached_urls) == ("See the file.", (LINK,))
    assert "quokka (in an attachment)" in name_slots(excerpt, RECIPE.fields, RECIPE.bits)
    assert rulebook({"name": "fee", "label": "spam", "has": "the quokka fee"}).fired(excerpt, Envelope())
    stored = zstandard.decompress(pack_excerpt(excerpt))
    assert b"quokka" not in stored
    assert b"pay.example" not in stored


def test_a_word_in_a_file_has_the_slot_that_it_has_in_a_body():
    in_body, in_file = excerpt_of(b"\nquokka"), excerpt_of(with_file(*FILES["a page"]))
    slot = sample_of(in_body, RECIPE).slots[name_slots(in_body, RECIPE.fields, RECIPE.bits).index("quokka")]
    assert slot in sample_of(unpack_excerpt(pack_excerpt(in_file)), RECIPE).slots


@pytest.mark.parametrize("content", [b"%PDF-1.7 words", b"\x89PNG\r\n\x1a\n\0", b"PK\x03\x04words", b"{\\rtf1 words"])
def test_a_document_is_not_read_as_text(content):
    assert excerpt_of(with_file("text/plain", "a.txt", content)).attached_text == ""


def test_an_invitation_is_the_body_only_if_it_is_the_whole_message():
    invitation = part("text/calendar; method=REQUEST", INVITATION.encode())
    alone, beside = excerpt_of(invitation), excerpt_of(multipart("alternative", part("text/plain", b"Hi"), invitation))
    assert (alone.text, alone.urls) == (f"Settle the quokka fee {LINK}", (LINK,))
    assert (beside.text, beside.attached_text) == ("Hi", alone.text)


@given(odd_mail | st.text().map(str.encode), st.sampled_from(["a.txt", "a.html", "a.ics"]))
def test_storing_changes_no_slot(content, name):
    excerpt = excerpt_of(with_file("application/octet-stream", name, content))
    stored = unpack_excerpt(pack_excerpt(unpack_excerpt(pack_excerpt(excerpt))))
    assert (stored.attached_text, stored.attached_urls) == ("", ())
    assert sample_of(stored, RECIPE).slots.tolist() == sample_of(excerpt, RECIPE).slots.tolist()
    assert len(name_slots(stored, RECIPE.fields, RECIPE.bits)) == len(sample_of(stored, RECIPE).slots)


@pytest.mark.parametrize(
    "file",
    [
        part("text/csv; name=pay.csv", b"quokka,9"),
        part("text/plain", b"quokka", "Content-Disposition: inline; filename=a.txt"),
        b"Content-Disposition: attachment\n" + multipart("related", part("text/html", b"quokka"), boundary="in"),
        part("text/plain; name=a.txt", b"\x01quokka"),
        part("text/plain; name=a.txt", b"use <script> quokka"),
    ],
)
def test_a_named_part_is_an_attachment_wherever_it_stands(file):
    pictures = [part("image/png", b"\x89PNG\x1a\0\0\0", "Content-Disposition: attachment")] * 60
    excerpt = excerpt_of(multipart("mixed", part("text/plain; name=body", b"See the file."), *pictures, file))
    assert (excerpt.text, "quokka" in excerpt.attached_text) == ("See the file.", True)
    assert "image-only" not in excerpt.structure
