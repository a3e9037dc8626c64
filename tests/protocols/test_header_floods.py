"""A message that is all headers is read and passed on without a second copy."""

import tracemalloc

import pytest

from filterd.mail.reader import read_message
from filterd.mail.subject import splice_and_tag
from filterd.protocols.milter.conversation import Conversation
from filterd.protocols.milter.edits import header_edits
from filterd.protocols.scan import ScanResult
from filterd.protocols.smtp.dots import encode_message
from filterd.protocols.spamd import replies
from filterd.protocols.spamd.requests import RequestParser
from tests.support.milter import GREETING, packet, words

SIZE = 6 << 20
OURS = [("X-Filterd-Spam", "spam")]
TOP = b"From: a@example.org\r\nSubject: Hello\r\n"
# The start, the line that is repeated, and how many of the lines' bytes are passed on.
FLOODS = {
    "short lines": (b"", b"A-B: a line\r\n", 13),
    "one folded line": (b"A-B: c\r\n", b" folded words\r\n", 15),
    "one huge line": (b"A-B: ", b"c", 1),
    "verdicts": (b"", b"X-Spam-Flag: NO\r\n", 0),
    "verdicts among others": (b"", b"X-Filterd-Id: %b\r\nA-B: %b\r\n" % (b"0" * 32, b"c" * 193), 200),
}


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def pieces(wire):
    return (wire[at : at + 65536] for at in range(0, len(wire), 65536))


@pytest.mark.parametrize("kind", FLOODS)
def test_relaying(kind):
    start, line, kept = FLOODS[kind]
    raw = TOP + start + line * (SIZE // len(line))
    stamped = splice_and_tag(raw, OURS, "[SPAM]")
    size, peak = peak_of(lambda: sum(map(len, encode_message(stamped))))
    assert 0 < size - kept * (SIZE // len(line)) < 100
    assert peak < SIZE / 2


@pytest.mark.parametrize("kind", ["short lines", "one folded line"])
def test_reading_takes_the_same_memory_at_any_size(kind):
    start, line, _ = FLOODS[kind]
    raw = TOP + start + line * (SIZE // len(line)) + b"malformed\r\n"
    assert peak_of(lambda: read_message(raw))[1] < SIZE


def test_a_reply_of_spamd():
    raw = TOP + b"A-B: %b\r\n" % (b"c" * 100) * (SIZE // 100)
    wire = b"PROCESS SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(raw), raw)

    def answer():
        request = next(filter(None, map(RequestParser(2 * SIZE).feed, pieces(wire))))
        return sum(map(len, replies.verdict(request, ScanResult(0, [], OURS), request.body, shadow=False)))

    size, peak = peak_of(answer)
    assert len(raw) < size < len(raw) + 200
    assert peak < 1.5 * len(raw)


def test_the_edits_of_a_milter():
    wire = GREETING + words(b"M", b"<>") + words(b"L", b"X-Spam-Flag", b"n" * 4000) * (SIZE // 4000) + packet(b"E")

    def answer():
        conversation = Conversation(2 * SIZE)
        *_, mail = (event for piece in pieces(wire) for event in conversation.feed(piece))
        return header_edits(mail.raw, mail, OURS, "", shadow=False)

    edits, peak = peak_of(answer)
    assert edits.count(b"X-Spam-Flag") == SIZE // 4000
    assert peak < 1.5 * SIZE
