"""Mail goes through filterd into a real Dovecot, and users correct it over IMAP, with the files of deploy/dovecot."""

import email
import itertools
import subprocess

import pytest

from filterd.importers.spool import parse_report
from tests.support.dovecot import IDS, MAIL_ID, needs_dovecot, private_dovecot
from tests.support.messages import lessons, message, sparse_message
from tests.support.site import Site, eventually

pytestmark = needs_dovecot

TEAMS = ("billing", "support", "sales")


@pytest.fixture(scope="module")
def dovecot():
    with private_dovecot(teams=True) as server:
        yield server
        assert "Error" not in server.log


def take_reports(dovecot):
    reports = [parse_report(path.read_bytes()) for path in sorted(dovecot.spool.iterdir())]
    for path in dovecot.spool.iterdir():
        path.unlink()
    return reports


@pytest.mark.parametrize(
    ("source", "target", "labels"),
    [
        ("INBOX", "Junk", {"spam": "spam"}),
        ("Trash", "SPAM", {"spam": "spam"}),
        ("Teams.Sales", "Junk", {"spam": "spam"}),
        ("Junk", "INBOX", {"spam": "ham"}),
        ("Junk", "Trash talk", {"spam": "ham"}),
        ("Junk", "Teams.Billing", {"spam": "ham", "route": "billing"}),
        ("Teams.Billing", "TEAMS.Sales", {"route": "sales"}),
        ("INBOX", 'Teams.$(x) "${user}"', {"route": '$(x) "${user}"'}),
        ("Junk", "Trash", None),
        ("Junk", "tRaSh.Old", None),
        ("Junk", "DELETED ITEMS", None),
        ("Junk", "INBOX.Deleted Messages", None),
        ("Junk", "Gel&APY-schte Elemente", None),
        ("Junk", "&AMk-l&AOk-ments supprim&AOk-s", None),
        ("Junk", "&BBoEPgRABDcEOAQ9BDA-", None),  # Trash, in Russian.
        ("Junk", "Posta eliminata", None),
        ("Junk", "Junk-E-Mail", None),
        ("INBOX", "Courrier ind&AOk-sirable", {"spam": "spam"}),
        ("Junk", "Discarded", None),  # Known only by its special use.
        ("Junk", "spam", None),
        ("Junk", "Junk E-mail", None),
        ("INBOX", "Billing", None),
        ("Trash", "INBOX", {"spam": "restored"}),
        ("Discarded", "Archive", {"spam": "restored"}),
    ],
)
def test_what_a_move_reports(dovecot, source, target, labels):
    user, raw = "o'mover@example.org", message("ham", 1, body=f"From {source} to {target}")
    dovecot.upload(user, source, raw)
    assert [report.labels for report in take_reports(dovecot)] == ([{"spam": "spam"}] if source == "Junk" else [])
    dovecot.move(user, source, target)
    assert take_reports(dovecot) == ([(user, labels, raw)] if labels else [])
    assert dovecot.messages(user, target)[-1] == raw


FLAG = b"X-Spam-Flag: YES\r\n"
AWAY = """
require ["fileinto", "mailbox", "special-use", "vacation"];
vacation "I am away.";
redirect "home@example.org";
fileinto :specialuse "\\\\Archive" :create "Sorted";
"""


def from_sender(sender, user):
    return message("spam", 1, to=user).replace(b"sender1@example.org", sender.encode())


def test_a_users_own_script_may_use_special_use_and_sees_no_spam(dovecot):
    user = "away@example.org"
    dovecot.activate_script(user, AWAY)
    dovecot.create(user, "Not junk from printer@example.org")
    for sender, folder in ("printer@example.org", "INBOX"), ("casino@example.org", "Junk"):
        dovecot.deliver(user, FLAG + from_sender(sender, user))
        [copy] = dovecot.messages(user, folder)
        assert copy.endswith(FLAG + from_sender(sender, user))
    assert dovecot.take_sent() == []
    dovecot.deliver(user, message("ham", 1, to=user))
    assert len(dovecot.messages(user, "Sorted")) == 1
    assert dovecot.take_sent() == ["home@example.org", "sender@example.org"]


def test_a_folder_keeps_one_senders_mail_out_of_one_users_junk(dovecot):
    user, other = "keeper@example.org", "other@example.org"
    for sender in ("printer@example.org", "alerts.example.org"):
        dovecot.create(user, f"Not junk from {sender}")
    kept = ["printer@example.org", "The printer <PRINTER@Example.org>", "disk@alerts.example.org"]
    junked = [
        "scanner@example.org",
        '"printer@example.org" <casino@example.org>',
        "printer@example.org.example.org",
        "disk@more.alerts.example.org",
        "a/../b@example.org",
        '"a..b"@example..org',
        "a..b.@example.org.",
        f"{'x' * 64}@{'y.' * 62}org",
        f"{'x' * 5000}@example.org",
        "caf\u00e9@example.org",
        "",
    ]
    for sender in kept + junked:
        dovecot.deliver(user, FLAG + from_sender(sender, user))
    for folder, senders in ("INBOX", kept), ("Junk", junked):
        for copy, sender in zip(dovecot.messages(user, folder), senders, strict=True):
            assert copy.endswith(from_sender(sender, user))
    dovecot.deliver(other, FLAG + from_sender(kept[0], other))
    assert len(dovecot.messages(other, "Junk")) == 1
    assert "Warning" not in dovecot.log


def test_the_spool_keeps_users_apart(dovecot):
    def may(uid, groups, *command):
        return not subprocess.run(command, user=uid, group=uid, extra_groups=groups, capture_output=True).returncode

    dovecot.upload("private@example.org", "Junk", message("spam", 1))
    [report] = dovecot.spool.iterdir()
    neighbour = MAIL_ID + 100, [IDS["filterd-report"]]
    assert not may(*neighbour, "cat", report)
    assert not may(*neighbour, "ls", dovecot.spool)
    assert not may(*neighbour, "rm", "-f", report)
    assert not may(MAIL_ID + 100, [], "touch", dovecot.spool / "from-a-shell")
    assert may(IDS["filterd"], [], "cat", report)
    assert may(IDS["filterd"], [], "rm", "-f", report)


@pytest.fixture(scope="module")
def site(dovecot, tmp_path_factory):
    site = Site(
        tmp_path_factory.mktemp("site"),
        smtp={"next_hop": dovecot.next_hop},
        spool={"path": str(dovecot.spool)},
        classifiers={"route": {"labels": TEAMS, "recipients": ["desk@example.org"]}},
    )
    site.output("learn", "--index", site.index(lessons(20)))
    site.output("learn", "--classifier", "route", "--index", site.index(lessons(8, TEAMS), "teams"))
    return site


def settle(dovecot):
    eventually(lambda: not any(dovecot.spool.iterdir()))


def lessons_by(site, author, *options):
    return [lesson["label"] for lesson in site.json("lessons", "--author", author, *options)]


def test_a_report_made_while_filterd_is_down_is_learned_later(dovecot, site):
    dovecot.deliver("early@example.org", message("spam", 200))
    dovecot.move("early@example.org", "INBOX", "Junk")
    assert len(list(dovecot.spool.iterdir())) == 1
    with site.serving():
        settle(dovecot)
        assert lessons_by(site, "early@example.org") == ["spam"]


class TestWhileServing:
    @pytest.fixture(scope="class")
    @staticmethod
    def daemon(site):
        with site.serving() as daemon:
            yield daemon

    def test_spam_lands_in_junk_and_ham_in_the_inbox(self, dovecot, site, daemon):
        for topic, folder in (("spam", "Junk"), ("ham", "INBOX")):
            site.send(message(topic, 100), ["reader@example.org"])
            [delivered] = dovecot.messages("reader@example.org", folder)
            assert delivered.endswith(message(topic, 100))

    def test_a_move_to_junk_catches_the_next_near_copy_and_moves_the_gauges(self, dovecot, site, daemon):
        user = "reporter@example.org"
        pitch = b" ".join(sparse_message("campaign", seed).strip() for seed in range(8)).decode()
        first, second = (message("ham", 300, body=f"{pitch} {ending}") for ending in ("today", "tomorrow"))
        site.send(first, [user])
        dovecot.move(user, "INBOX", "Junk")
        eventually(lambda: daemon.verdict(second, recipient=user)["label"] == "spam")
        recall = {"classifier": "spam", "label": "spam", "basis": "reported"}
        eventually(lambda: daemon.metric("filterd_recall", **recall) not in (None, 1))
        site.send(second, [user])
        assert dovecot.messages(user, "Junk")[-1].endswith(second)
        assert lessons_by(site, user) == ["spam"]

    def test_junk_to_trash_teaches_nothing_and_junk_to_inbox_teaches_ham(self, dovecot, site, daemon):
        user = "tidy@example.org"
        for seed, target in ((400, "Trash"), (401, "INBOX")):
            site.send(message("spam", seed), [user])
            dovecot.move(user, "Junk", target)
        settle(dovecot)
        [lesson] = site.json("lessons", "--author", user)
        [rescued] = dovecot.messages(user)
        assert (lesson["id"], lesson["label"]) == (email.message_from_bytes(rescued)["X-Filterd-Id"], "ham")

    def by_way_of_trash(self, dovecot, site, user, raw, *folders):
        site.send(raw, [user])
        for source, target in itertools.pairwise((*folders, "Trash", "INBOX")):
            dovecot.move(user, source, target)
        settle(dovecot)
        [copy] = dovecot.messages(user)
        assert copy.endswith(raw)

    def test_taking_junked_mail_out_of_trash_undoes_the_report(self, dovecot, site, daemon):
        user, raw = "undecided@example.org", message("ham", 410)
        self.by_way_of_trash(dovecot, site, user, raw, "INBOX", "Junk")
        assert lessons_by(site, user) == ["ham"]
        assert daemon.http.get("/v1/senders", params={"person": user}).json()["senders"] == []
        eventually(lambda: daemon.verdict(raw, recipient=user)["label"] == "ham")

    def test_taking_filed_spam_out_of_trash_rescues_it(self, dovecot, site, daemon):
        user, raw = "rescuer@example.org", message("spam", 411)
        self.by_way_of_trash(dovecot, site, user, raw, "Junk")
        assert lessons_by(site, user) == ["ham"]
        eventually(lambda: daemon.verdict(raw, recipient=user)["label"] == "ham")

    def test_taking_other_mail_out_of_trash_teaches_nothing(self, dovecot, site, daemon):
        user = "clumsy@example.org"
        self.by_way_of_trash(dovecot, site, user, message("ham", 412), "INBOX")
        assert lessons_by(site, user) == []

    def test_a_move_between_teams_corrects_the_routing(self, dovecot, site, daemon):
        user, raw = "desk@example.org", message("billing", 500)
        daemon.post("/v1/learn/spam/ham", raw)
        site.send(raw, [user])
        dovecot.move(user, "Teams.Billing", "Teams.Sales")
        eventually(lambda: daemon.verdict(raw, "route")["label"] == "sales")
        assert lessons_by(site, user, "--classifier", "route") == ["sales"]
