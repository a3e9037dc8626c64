import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.protocols.http.requests import MAX_HEAD, BadRequestError, RequestParser

CHUNKED = b"POST /checkv2 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"


@given(st.lists(st.binary(max_size=50), min_size=1, max_size=4), st.integers(1, 200))
def test_requests_are_the_same_in_any_pieces(bodies, step):
    head = b"POST /v1/classify?record=1 HTTP/1.1\r\nQueue-Id: 4Q7\r\nContent-Length: %d\r\n\r\n"
    wire, parser = b"".join(head % len(body) + body for body in bodies), RequestParser()
    for at in range(0, len(wire), step):
        parser.feed(wire[at : at + step])
    read = [
        (each.path, each.query, each.headers[0], each.body.getvalue(), each.is_complete) for each in parser.requests
    ]
    assert read == [("/v1/classify", b"record=1", (b"queue-id", b"4Q7"), body, True) for body in bodies]


def test_a_trailer_does_not_pass_for_a_header():
    parser = RequestParser()
    parser.feed(CHUNKED + b"0\r\nRcpt: reader@example.org\r\n\r\n")
    assert [request.headers for request in parser.requests] == [[(b"transfer-encoding", b"chunked")]]


@pytest.mark.parametrize("start", [b"GET / HTTP/1.1\r\n", CHUNKED + b"0\r\n"], ids=["head", "trailers"])
def test_fields_without_end_are_refused(start):
    parser = RequestParser()
    parser.feed(start)
    with pytest.raises(BadRequestError, match="over"):
        parser.feed(b"A: b\r\n" * (MAX_HEAD // 5))
