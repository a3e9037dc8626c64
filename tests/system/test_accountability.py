"""Tokens, roles and their undoing, through the commands and the API."""

import pytest

from tests.support.messages import lessons, message


@pytest.fixture
def daemon(site):
    site.configure(learning={"rate_limit": 4})
    site.output("learn", "--index", site.index(lessons(20)))
    with site.serving() as daemon:
        yield daemon


def holder(daemon, name, role):
    headers = {"Authorization": f"Bearer {daemon.site.output('token', 'add', name, '--role', role).strip()}"}
    return lambda path, raw=b"", method="POST": daemon.http.request(method, f"/v1/{path}", content=raw, headers=headers)


def test_roles_and_revoking(daemon, site):
    reporter, reader, raw = holder(daemon, "desk", "report"), holder(daemon, "on-call", "read"), message("spam", 100)
    calls = [("classify", raw), ("classify?record=1", raw), ("learn/spam/spam", raw), ("learn/spam/spam?author=x", raw)]
    calls += [("explain", raw), ("history", b"", "GET"), ("lessons?author=desk", b"", "GET"), ("forget/spam", raw)]
    assert [reporter(*call).status_code for call in calls[:-1]] == [200, 200, 200, 403, 403, 403, 403]
    assert [reader(*call).status_code for call in calls] == [200, 403, 403, 403, 200, 200, 200, 403]
    assert [lesson["author"] for lesson in reader(*calls[6]).json()] == ["desk"]
    assert [(each["name"], each["role"]) for each in site.json("token", "list")] == [
        ("desk", "report"),
        ("on-call", "read"),
    ]
    assert "already" in site.failure("token", "add", "Desk")
    site.output("token", "revoke", "desk")
    assert reporter("classify", raw).status_code == 401


def test_a_reporter_is_outranked_limited_frozen_and_rolled_back(daemon, site):
    reporter, probe = holder(daemon, "desk", "report"), site.save("probe.eml", message("spam", 999))
    site.output("learn", "spam", "-", stdin=message("spam", 0))
    site.output("refit")
    before = site.json("classify", probe)
    outranked = reporter("learn/spam/ham", message("spam", 0))
    assert (outranked.status_code, outranked.json()["result"]) == (409, "outranked")
    assert reporter("forget/spam", message("spam", 1)).status_code == 403
    assert reporter("learn/spam/ham", message("spam", 1)).json()["result"] == "moved"
    assert reporter("forget/spam", message("spam", 1)).json()["result"] == "restored"
    site.output("freeze")
    assert reporter("learn/spam/ham", message("spam", 2)).status_code == 423
    site.output("unfreeze")
    replies = [reporter("learn/spam/ham", message("spam", seed)) for seed in (2, 100, 101)]
    assert ([reply.status_code for reply in replies], "retry-after" in replies[2].headers) == ([200, 200, 429], True)
    assert len(site.output("lessons", "--author", "desk", "--since", "1h").splitlines()) == 3
    assert "needs an author or a time" in site.failure("rollback")
    assert site.output("rollback", "--author", "desk").startswith("1 forgotten, 1 back at an earlier label")
    assert site.json("classify", probe) == before


def test_history_shows_mail_as_text_and_erase_clears_the_disk(daemon, site):
    site.send(b"Subject: \x1b[2Jcleared\r\n" + message("spam", 100), ["leaver@example.org"])
    token = site.output("token", "add", "desk").strip().encode()
    assert "\\x1b[2Jcleared" in site.output("history", "--recipient", "leaver@example.org")

    def on_disk():
        return b"".join(path.read_bytes() for path in (site.folder / "data").rglob("*") if path.is_file())

    assert (b"leaver" in on_disk(), token in on_disk()) == (True, False)
    assert site.json("erase", "leaver@example.org")["messages"] == 1
    assert site.json("history") == []
    assert b"leaver" not in on_disk()
