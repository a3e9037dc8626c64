import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from filterd.mail.stamp import Spliced
from filterd.protocols.smtp.dots import MessageDecoder, encode_message

awkward_bytes = st.lists(st.sampled_from([b"\r", b"\n", b"\r\n", b".", b"a", b"\0"]), max_size=24).map(b"".join)


def decode(wire: bytes, piece_size: int, max_size: int = 2**20) -> tuple[bytes | None, bytes]:
    """The message, and all that followed it."""
    decoder = MessageDecoder(max_size)
    for start in range(0, len(wire), piece_size):
        if (following := decoder.feed(wire[start : start + piece_size])) is not None:
            return decoder.message, following + wire[start + piece_size :]
    raise EOFError


def encode(message: bytes, piece_size: int = 2**20) -> bytes:
    return b"".join(encode_message(Spliced(message), piece_size))


@pytest.mark.parametrize("piece_size", [1, 2, 3, 1000])
@pytest.mark.parametrize("following", [b"", b"QUIT\r\n", b".\r\n"])
@pytest.mark.parametrize(
    ("wire", "message"),
    [
        (b".\r\n", b""),
        (b"\r\n.\r\n", b"\r\n"),
        (b"..\r\n.\r\n", b".\r\n"),
        (b"a\r\n..b\r\n...\r\n.\r\n", b"a\r\n.b\r\n..\r\n"),
        (b"\0\xff\r\r\n.\r\n", b"\0\xff\r\r\n"),
        (b"a\n.\nb\r\n.\r\n", b"a\n.\nb\r\n"),
        (b"a\n.\r\nb\r\n.\r\n", b"a\n.\r\nb\r\n"),
        (b"a\r.\r\nb\r\n.\r\n", b"a\r.\r\nb\r\n"),
        (b"a\r\n.\nb\r\n.\r\n", b"a\r\n\nb\r\n"),
        (b"a\r\n.\r\r\nb\r\n.\r\n", b"a\r\n\r\r\nb\r\n"),
    ],
)
def test_only_crlf_dot_crlf_ends_a_message(wire, message, following, piece_size):
    assert decode(wire + following, piece_size) == (message, following)


@pytest.mark.parametrize("piece_size", [1, 1000])
def test_the_size_limit_counts_the_message_without_its_added_dots(piece_size):
    assert decode(b"..bc\r\n.\r\nQUIT", piece_size, max_size=5) == (b".bc\r\n", b"QUIT")
    assert decode(b"..bc\r\n.\r\nQUIT", piece_size, max_size=4) == (None, b"QUIT")


def test_nothing_is_kept_past_the_size_limit():
    decoder, piece = MessageDecoder(max_size=100_000), b"x" * 50_000
    tracemalloc.start()
    for _ in range(200):
        decoder.feed(piece)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


@pytest.mark.parametrize(
    ("message", "wire"),
    [
        (b"", b".\r\n"),
        (b".", b"..\r\n.\r\n"),
        (b"no line end", b"no line end\r\n.\r\n"),
        (b"a\n.\nb\r\n", b"a\r\n..\nb\r\n.\r\n"),
        (b"a\r.\rb\r\n", b"a\r\n..\rb\r\n.\r\n"),
        (b"a\n.\n.\r\n", b"a\r\n..\r\n..\r\n.\r\n"),
        (b"a\n.", b"a\r\n..\r\n.\r\n"),
    ],
)
def test_a_lone_dot_is_always_doubled(message, wire):
    assert encode(message) == wire


@pytest.mark.parametrize("message", [b"a\rb\nc\r\r\n", b"end.\rnext.\n\r\n", b"a\n.b\r.c\n..\n\r\n"])
def test_bare_line_ends_that_cannot_smuggle_are_left_alone(message):
    assert encode(message) == message + b".\r\n"


def test_no_message_is_encoded_in_one_large_piece():
    for filler in (b"x", b".", b"\r", b"\n", b"\r\n.", b"\n."):
        for message in Spliced(filler * 10_000), Spliced(b"", filler * 10_000):
            assert max(map(len, encode_message(message, piece_size=100))) < 250


@settings(max_examples=500)
@given(awkward_bytes, st.integers(1, 8))
def test_no_server_can_find_an_earlier_end(message, piece_size):
    wire = encode(message, piece_size)
    assert wire == encode(message)
    assert re.search(rb"[\r\n]\.[\r\n]", b"\n" + wire).start() == len(wire) - 3


@settings(max_examples=500)
@given(awkward_bytes, st.integers(1, 8))
def test_it_makes_no_difference_where_a_message_is_spliced(message, piece_size):
    for at in range(len(message) + 1):
        assert b"".join(encode_message(Spliced(message[:at], memoryview(message)[at:]), piece_size)) == encode(message)


@settings(max_examples=500)
@given(awkward_bytes, st.integers(1, 8))
def test_a_round_trip_changes_only_a_bare_line_end_before_a_lone_dot(text, piece_size):
    message = text + b"\r\n"
    mended = re.sub(rb"(?:\r\n|\r|\n)(?=\.[\r\n])", b"\r\n", message)
    assert decode(encode(message), piece_size) == (mended, b"")
