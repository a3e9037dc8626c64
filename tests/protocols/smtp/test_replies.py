import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.protocols.smtp.replies import MAX_REPLY_SIZE, MalformedReplyError, Reply, ReplyParser
from filterd.protocols.smtp.text import printable


def parse(wire: bytes, piece_size: int) -> tuple[list[Reply], int]:
    """The replies, and how many bytes were left over."""
    parser, replies = ReplyParser(), []
    for start in range(0, len(wire), piece_size):
        parser.feed(wire[start : start + piece_size])
        replies += iter(parser.next_reply, None)
    return replies, parser.pending


@pytest.mark.parametrize("piece_size", [1, 1000])
@pytest.mark.parametrize("following", [b"", b"250 unfinished", b"250-more to come\r\n"])
@pytest.mark.parametrize(
    ("wire", "replies"),
    [
        (b"250 Ok\r\n", [Reply(250, "Ok")]),
        (b"250\r\n", [Reply(250, "")]),
        (b"250 Ok\n354 Go\r\n", [Reply(250, "Ok"), Reply(354, "Go")]),
        (b"550-one\r\n550-\r\n550 three\r\n", [Reply(550, "one\n\nthree")]),
        (b"550 no\r250 yes\0\xff \xc3\xa9\r\n", [Reply(550, "no?250 yes?? é")]),
    ],
)
def test_replies_are_read_however_they_are_split(wire, replies, following, piece_size):
    assert parse(wire + following, piece_size) == (replies, len(following))


@pytest.mark.parametrize("piece_size", [1000, 2**20])
@pytest.mark.parametrize(
    "wire",
    [
        pytest.param(b"HTTP/1.1 400 Bad Request\r\n", id="another protocol"),
        pytest.param(b"\r\n", id="an empty line"),
        pytest.param(b"2500 Ok\r\n", id="four digits"),
        pytest.param(b"650 Ok\r\n", id="no such class"),
        pytest.param(b"550-No\r\n250 Yes\r\n", id="two codes"),
        pytest.param(b"250 " + b"x" * MAX_REPLY_SIZE, id="an endless line"),
        pytest.param(b"250-x\r\n" * MAX_REPLY_SIZE, id="endless lines"),
    ],
)
def test_what_is_not_a_reply_is_an_error(wire, piece_size):
    with pytest.raises(MalformedReplyError):
        parse(wire, piece_size)


@given(st.integers(200, 599), st.lists(st.text().map(printable), min_size=1), st.integers(1, 20))
def test_a_reply_survives_a_round_trip(code, lines, piece_size):
    reply = Reply(code, "\n".join(lines))
    assert parse(bytes(reply), piece_size) == ([reply], 0)
