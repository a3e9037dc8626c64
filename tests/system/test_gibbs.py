"""Gibbs passes, by command and on the daemon's schedule."""

import pytest

from tests.support.messages import sparse_message
from tests.support.site import Site, eventually

TOPICS = ("ham", "spam")
UNLABELED = [sparse_message(topic, seed) for topic in TOPICS for seed in range(100, 500)]
SETTINGS = {"gibbs": {"settle_time": 0}, "classifiers": {"route": {"labels": TOPICS}}}


@pytest.fixture
def site(site, redis_server):
    site.configure(store={"url": redis_server.url}, **SETTINGS)
    index = site.index([(topic, sparse_message(topic, seed)) for topic in TOPICS for seed in range(15)])
    for classifier in "spam", "route":
        site.output("learn", "--index", index, "--classifier", classifier)
    return site


def test_the_command_pools_files_and_reports_what_it_chose(site):
    assert "skipped: " in site.output("gibbs")
    site.index([("", raw) for raw in UNLABELED], "unlabeled")
    report = site.json("gibbs", site.folder / "unlabeled.d", "--classifier", "route")
    assert (report["added"], report["pooled"], report["state"]) == (800, 800, "finished")
    assert report["error_after"] <= report["error_before"]
    assert "held-out lessons" in site.output("status")
    assert "nobody could have corrected" in site.output("gibbs", site.folder / "unlabeled.d")


def test_of_two_daemons_one_runs_the_pass_and_both_score_with_it(site, redis_server):
    other = Site(site.folder / "other", store={"url": redis_server.url}, **SETTINGS)
    probe = sparse_message("spam", 9000)
    with site.serving() as daemon:
        before = daemon.verdict(probe, "route")
        for raw in UNLABELED:
            daemon.post("/v1/classify", raw, record=1)
    site.output("gibbs", "--classifier", "route")
    site.output(
        "refit", "--classifier", "route"
    )  # The layer goes, so a pass is due at once, and the next not for an hour.
    with site.serving() as first, other.serving() as second:
        eventually(lambda: before != first.verdict(probe, "route") == second.verdict(probe, "route"))
        assert second.metric("filterd_gibbs_error_after") <= second.metric("filterd_gibbs_error_before")
        assert second.metric("filterd_gibbs_beta") > 0
        assert second.metric("filterd_drift_kl") > 0
    assert (site.log.read_text() + other.log.read_text()).count("the Gibbs pass on route") == 1


def test_the_daemon_runs_a_pass_at_its_interval(site):
    site.configure(gibbs={"interval": 0.5})
    with site.serving():
        eventually(lambda: site.log.read_text().count("the Gibbs pass on spam: skipped") >= 2)
