import socket
from contextlib import ExitStack

import pytest

from tests.support.messages import lessons, message
from tests.support.site import TOKEN, Site, eventually

AUTHORIZED = f"POST /v1/classify HTTP/1.1\r\nAuthorization: Bearer {TOKEN}\r\n".encode()


@pytest.fixture(scope="module")
def daemon(tmp_path_factory, shared_fake_redis):
    shared_fake_redis.client.flushall()
    site = Site(tmp_path_factory.mktemp("api"), max_message_size="1MB", http={"idle_timeout": 2, "max_connections": 8})
    site.configure(store={"url": shared_fake_redis.url})
    site.output("learn", "--index", site.index(lessons(20)))
    with site.serving() as daemon:
        yield daemon


def connect(daemon):
    return socket.create_connection(("127.0.0.1", daemon.site.http_port), timeout=30)


def status_line(daemon, request):
    with connect(daemon) as connection:
        connection.sendall(request)
        return connection.recv(4096).partition(b"\r\n")[0]


def test_classify_gives_what_the_command_gives_and_records_only_when_asked(daemon):
    raw = message("spam", 100)
    answer = daemon.post("/v1/classify", raw)
    assert answer == daemon.site.json("classify", "-", stdin=raw)
    assert answer["verdicts"]["spam"].keys() == {"label", "best", "probabilities"}
    assert daemon.http.post("/v1/explain", params={"id": answer["id"]}).status_code == 404
    daemon.post("/v1/classify", raw, record=1)
    assert daemon.post("/v1/explain", id=answer["id"])["favoured"] == "spam"


def test_learn_and_forget_by_body_and_by_id(daemon):
    raw = message("spam", 101)
    before = daemon.post("/v1/classify", raw, record=1)
    learned = daemon.post("/v1/learn/spam/ham", id=before["id"], author="desk")
    assert learned == {"id": before["id"], "classifier": "spam", "label": "ham", "result": "new"}
    assert daemon.verdict(raw)["label"] == "ham"
    assert daemon.post("/v1/learn/spam/ham", raw)["result"] == "known"
    assert daemon.post("/v1/forget/spam", raw)["result"] == "forgotten"
    assert daemon.post("/v1/forget/spam", id=before["id"])["result"] == "unknown"
    assert daemon.post("/v1/classify", raw) == before


@pytest.mark.parametrize("credential", ["", "Bearer", "Bearer wrong", f"Basic {TOKEN}", f"Bearer {TOKEN}x"])
@pytest.mark.parametrize("path", ["classify", "explain", "learn/spam/ham", "forget/spam", "status"])
def test_the_api_needs_the_token(daemon, path, credential):
    assert daemon.http.post(f"/v1/{path}", content=b"hi", headers={"Authorization": credential}).status_code == 401


@pytest.mark.parametrize("path", ["/metrics", "/healthz", "/readyz"])
def test_monitoring_needs_none(daemon, path):
    assert daemon.http.get(path, headers={"Authorization": ""}).status_code == 200


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/v1/learn/spam/junk", b"hi", 404, "the labels are ham, spam"),
        ("/v1/learn/route/ham", b"hi", 404, "unknown classifier 'route'"),
        ("/v1/learn/spam", b"hi", 404, "POST /v1/learn/CLASSIFIER/LABEL"),
        ("/v1/learn/spam/ham", b"\r\n", 400, "this is empty"),
        ("/v1/learn/spam/ham", b"\x1f\x8b\x08", 400, "a compressed file"),
        ("/v1/learn/spam/ham", b"From a@example.org\nTo: b\n\nhi\n\n" * 2, 400, "an mbox of several"),
        ("/v1/learn/spam/ham?id=1", b"hi", 400, "an id or a body"),
        ("/v1/learn/spam/ham?author=a%0Ab", b"hi", 400, "printable"),
        ("/v1/classify?recrod=1", b"hi", 400, "unknown parameter 'recrod'"),
        ("/v1/classify?recipient=a@example.org&recipient=b@example.org", b"hi", 400, "given more than once"),
        ("/v1/classify?record=maybe", b"hi", 400, "record must be 1 or 0"),
        ("/v1/classify", iter([b"x" * 600_000] * 2), 413, "max_message_size"),
        ("/v2/classify", b"hi", 404, "no such call"),
        ("/metrics", b"", 405, "takes GET"),
    ],
)
def test_a_mistake_gets_its_status_and_its_cause(daemon, path, body, status, cause):
    reply = daemon.http.post(path, content=body, headers={"Connection": "keep-alive"})
    assert reply.status_code == status
    assert cause in reply.json()["error"]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (AUTHORIZED + b"Content-Length: 2000000\r\n\r\n", b"413"),
        (AUTHORIZED + b"Padding: " + b"x" * 66_000, b"431"),
        (AUTHORIZED + b"Content-Length: 10\r\n\r\nhalf", b"408"),
        (AUTHORIZED, b"408"),
        (b"EHLO example.org\r\n\r\n", b"400"),
    ],
    ids=["too large", "endless head", "stalled body", "stalled head", "another protocol"],
)
def test_a_broken_request_is_refused(daemon, sent, status):
    assert status_line(daemon, sent).split()[1] == status


def test_connections_past_the_limit_are_refused_and_silent_ones_are_closed(daemon):
    with ExitStack() as stack:
        silent = [stack.enter_context(connect(daemon)) for _ in range(8)]
        assert status_line(daemon, b"GET /healthz HTTP/1.1\r\n\r\n").split()[1] == b"503"
        assert [connection.recv(1) for connection in silent] == [b""] * 8
    assert eventually(lambda: daemon.answers("/healthz"))


@pytest.mark.parametrize(
    ("start", "status"), [(AUTHORIZED, b"200"), (b"POST /sign-in HTTP/1.1\r\n", b"403")], ids=["call", "page"]
)
def test_a_length_with_many_leading_zeros_is_read(daemon, start, status):
    assert status_line(daemon, start + b"Content-Length: %b2\r\n\r\nhi" % (b"0" * 5000)).split()[1] == status
