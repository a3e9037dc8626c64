from tests.support.maildirs import folder, keep
from tests.support.messages import lessons


def test_one_command_teaches_a_site_and_touches_no_maildir(site, redis_server):
    site.configure(store={"url": redis_server.url})
    root = site.folder / "vmail"
    folder(root / "example.org/new/.Junk")
    for at, (label, raw) in enumerate(lessons(60)):
        keep(root / "example.org" / ("ann", "bob", "eve")[at % 3] / (".Junk" if label == "spam" else ""), raw)
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}

    dry = site.output("learn", "--site", root, "--per-user", 4, "--dry-run")
    assert "6 ham and 6 spam from 4 users" in dry
    assert "too little mail" in dry
    assert redis_server.client.keys() == []

    done = site.json("learn", "--site", root)
    assert (done["new"], done["skipped"]) == (120, {"empty_folder": 1})
    assert done["users"]["ann@example.org"] == {"ham": 20, "spam": 20}
    assert done["held_out"]["accuracy"]["samples"] == 24
    again = site.output("learn", "--site", root)
    assert "0 new, 0 moved, 120 already known" in again
    assert "24 of 24" in again
    assert {path: path.stat().st_mtime_ns for path in root.rglob("*")} == before
