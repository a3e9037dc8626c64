"""Fallible reports and silence, through the daemon and the commands."""

import httpx

from tests.support.messages import lessons, message, sparse_message
from tests.support.site import eventually

READER = "reader@example.org"


def test_a_careless_reporter_spoils_only_their_own_mail_and_is_named_everywhere(site):
    site.configure(gibbs={"settle_time": 0})
    site.output("learn", "--index", site.index(lessons(40)))
    token = site.json("token", "add", READER)["token"]
    junked = [message("ham", seed) for seed in range(100, 120)]
    with site.serving() as daemon:

        def as_reader(path, raw):
            headers = {"Authorization": f"Bearer {token}"}
            return httpx.post(daemon.http.base_url.join(path), content=raw, headers=headers, trust_env=False).json()

        for raw in junked:
            assert site.verdict_on(raw) == "ham"
            assert as_reader("/v1/learn/spam/spam", raw)["result"] == "new"
        assert as_reader("/v1/classify", junked[0])["verdicts"]["spam"]["reason"] == "lesson"
        assert as_reader("/checkv2", junked[0])["action"] == "add header"
        assert site.verdict_on(junked[0]) == "spam"
        assert daemon.verdict(junked[0], recipient="colleague@example.org")["label"] == "ham"
        assert {daemon.verdict(message("ham", seed))["label"] for seed in range(200, 230)} == {"ham"}

        for seed in range(60):
            unknown_words = sparse_message("sales", seed)
            assert daemon.verdict(unknown_words, record=1)["label"] == "unsure"
        assert daemon.metric("filterd_doubted_author_belief", author=READER) < 0.05
        site.output("gibbs")
        assert 0 <= daemon.metric("filterd_report_rate") < 0.3
        for output in site.output("status"), site.run("doctor").stdout:
            assert f"20 spam reports by {READER!r} are believed" in output
            assert "of missed spam" in output
        eventually(lambda: "since lessons have contradicted the model" in site.log.read_text(), timeout=60)

    index = site.index([("ham", raw) for raw in junked], "inbox")
    assert "20 unchanged, because a report" in site.output("learn", "--index", index)
    folder = site.save("nightly/only.eml", junked[0]).parent
    assert site.json("learn", "ham", folder)["outranked"] == 1
    assert site.json("learn", "ham", folder / "only.eml")["moved"] == 1


def test_evaluate_runs_an_office(site):
    index = site.index(lessons(560))
    found = site.json("evaluate", index, "--habits", "Keen")
    assert (found["messages"], found["confusion"]["spam"]["spam"], found["confusion"]["ham"]["spam"]) == (620, 310, 0)
    assert "the habits are usual, one-person" in site.failure("evaluate", index, "--habits", "tidy")
    assert "neither --test" in site.failure("evaluate", index, "--habits", "usual", "--corrected", 1)
    assert "are only 40" in site.failure("evaluate", site.index(lessons(20), "short"), "--habits", "usual")
