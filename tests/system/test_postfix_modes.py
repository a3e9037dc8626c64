"""The files in deploy/postfix, in a real Postfix that delivers to a real Dovecot and takes its logins from it."""

import email
import itertools
import smtplib
import ssl
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import trustme

from filterd.mail.reader import read_message
from tests.support.dovecot import PASSWORD, needs_dovecot, private_dovecot
from tests.support.messages import lessons, message
from tests.support.postfix import deployed_postfix, needs_postfix
from tests.support.reports import forward, part
from tests.support.signing import sign, verifies
from tests.support.site import Site, eventually, free_port

pytestmark = [needs_postfix, needs_dovecot]

FRAGMENTS = {
    "after-queue": ("after-queue.master.cf", "submission.master.cf"),
    "before-queue": ("before-queue.master.cf", "submission.master.cf"),
    "milter": ("milter.main.cf",),
}
FORGED = (
    b"X-Spam-Flag: NO\r\nx-filterd-spam:\r\n\tham\r\nX-SPAM-FLAG : NO\r\nX-Filterd-Spam: ham\r\nx-spam-flag: YES\r\n"
)
AWKWARD_FIELDS = b"Keywords:tight\r\nComments:  \twide,\r\n\t folded \r\nX-Empty:\r\n"
AWKWARD_BODY = b".\r\n" + b"x" * 70_000 + b"\r\ncaf\xc3\xa9 \r\n"

# What a site may have set for its outgoing mail and its other milters. None of it may apply on the way to filterd.
SITE_HABITS = """
smtp_header_checks = regexp:{ {/^Keywords:/ IGNORE} }
smtp_body_checks = regexp:{ {/^caf/ IGNORE} }
smtp_line_length_limit = 998
smtp_bind_address = 127.0.0.2
smtp_tls_policy_maps = static:encrypt
milter_protocol = 2
"""

seeds = itertools.count(100)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    ports = {number: free_port() for number in range(10025, 10030)}
    at = {number: f"127.0.0.1:{port}" for number, port in ports.items()}
    actions = {"billing": {"to": "billing@example.org"}}
    site = Site(
        folder,
        smtp={"listen": at[10025], "next_hop": f"smtp://{at[10026]}", "allow": ["127.0.0.1"]},
        milter={"listen": at[10027]},
        submission={"listen": at[10028], "next_hop": f"smtp://{at[10029]}"},
        authenticated={"spam_reports": ["spam@example.org"]},
        classifiers={"route": {"labels": ["billing", "sales"], "recipients": ["help@example.org"], "actions": actions}},
    )
    site.output("learn", "--index", site.index(lessons(20)))
    site.output("learn", "--classifier", "route", "--index", site.index(lessons(10, ("billing", "sales")), "teams"))
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    tls = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    with private_dovecot() as dovecot, site.serving("/healthz") as daemon:
        logins = dovecot.root / "run/auth-client"
        logins.chmod(0o666)
        settings = f"""{SITE_HABITS}
relay_domains = example.org
virtual_alias_maps = inline:{{ help@example.org=desk@example.org }}
transport_maps = inline:{{ example.org=lmtp:inet:127.0.0.1:{dovecot.lmtp_port} }}
smtpd_sasl_type = dovecot
smtpd_sasl_path = {logins}
smtpd_tls_security_level = may
smtpd_tls_chain_files = {folder}/server.pem
"""
        yield SimpleNamespace(site=site, daemon=daemon, dovecot=dovecot, ports=ports, settings=settings, tls=tls)


@pytest.fixture(scope="module", params=FRAGMENTS)
def mx(request, servers):
    with deployed_postfix(*FRAGMENTS[request.param], ports=servers.ports, settings=servers.settings) as postfix:
        eventually(lambda: servers.daemon.answers("/readyz"))
        yield Exchange(request.param, postfix, **vars(servers))


class Exchange(SimpleNamespace):
    def __init__(self, mode, postfix, **servers):
        super().__init__(mode=mode, postfix=postfix, **servers)

    def connect(self):
        return smtplib.SMTP("127.0.0.1", self.postfix.port, "client.example.org")

    def submit(self, user, recipients, raw):
        with smtplib.SMTP("127.0.0.1", self.postfix.submission_port, "client.example.org") as client:
            client.starttls(context=self.tls)
            client.login(user, PASSWORD)
            client.sendmail(user, recipients, raw)

    def arrival(self, user, raw, folder="INBOX"):
        """The one copy that reaches the folder."""
        id = read_message(raw).id
        [copy] = eventually(lambda: [m for m in self.dovecot.messages(user, folder) if read_message(m).id == id])
        return copy

    @contextmanager
    def configured(self, **settings):
        usual = self.site.settings
        self.daemon.reload(**settings)
        try:
            yield
        finally:
            self.site.settings = usual
            self.daemon.reload()


def new_user():
    return f"reader{next(seeds)}@example.org"


def test_spam_lands_in_junk_and_ham_in_the_inbox_with_dkim_still_valid(mx):
    user = new_user()
    sent = {topic: AWKWARD_FIELDS + message(topic, next(seeds)) + AWKWARD_BODY for topic in ("spam", "ham")}
    with mx.connect() as client:
        for raw in sent.values():
            client.sendmail("sender@example.org", [user], FORGED + sign(raw))
    for label, folder, flag in (("spam", "Junk", ["YES"]), ("ham", "INBOX", None)):
        copy = mx.arrival(user, sent[label], folder)
        headers, id = email.message_from_bytes(copy), read_message(sent[label]).id
        assert (headers.get_all("X-Filterd-Spam"), headers.get_all("X-Spam-Flag")) == ([label], flag)
        assert headers["X-Filterd-Id"] == id
        assert verifies(copy)
        assert AWKWARD_FIELDS in copy
        assert len(mx.dovecot.messages(user, folder)) == 1
        [line] = [line for line in mx.site.log.read_text().splitlines() if f"id={id}" in line]
        assert ("queue_id=-" in line) == (mx.mode == "before-queue")


def test_a_copy_for_an_alias_goes_to_its_team_and_the_others_stay(mx):
    user, raw = new_user(), message("billing", next(seeds)) + message("ham", 1)
    with mx.connect() as client:
        client.sendmail("sender@example.org", ["Help@example.org", user], raw)
    assert b"X-Filterd-Routed: route/billing" in mx.arrival("billing@example.org", raw)
    assert mx.arrival(user, raw)
    assert not mx.dovecot.messages("desk@example.org")


def test_a_users_own_mail_is_not_scored_and_loses_a_forged_verdict(mx):
    user, raw = new_user(), message("spam", next(seeds))
    mx.submit(new_user(), [user], FORGED + sign(raw))
    copy = mx.arrival(user, raw)
    assert b"x-filterd" not in copy.lower() and b"x-spam" not in copy.lower()
    assert verifies(copy)


def test_only_a_user_who_logged_in_teaches_by_forwarding(mx):
    user, colleague = new_user(), new_user()
    missed, slandered = message("spam", next(seeds)), message("ham", next(seeds))
    with mx.connect() as client:
        client.sendmail(user, ["spam@example.org"], forward(part(slandered)))
    mx.submit(user, ["spam@example.org", colleague], forward(part(missed)))
    assert mx.arrival(colleague, forward(part(missed)))
    eventually(lambda: f"id={read_message(forward(part(slandered))).id}" in mx.site.log.read_text())
    assert mx.daemon.verdict(missed, recipient=user).get("reason") == "lesson"
    assert mx.daemon.verdict(slandered, recipient=user).get("reason") is None


def test_spam_is_rejected_only_where_that_makes_no_bounce_and_is_else_tagged(mx):
    user, spam, ham = new_user(), message("spam", next(seeds)), message("ham", next(seeds))
    rejecting = {"smtp": {"before_queue": True, "reject_spam": True}, "milter": {"reject_spam": True}}
    tagging = {"classifiers": {"spam": {"subject_tag": "[SPAM]"}}}
    with mx.configured(**rejecting, **tagging), mx.connect() as client:
        if mx.mode == "after-queue":
            client.sendmail("sender@example.org", [user], spam)
            assert b"\r\nSubject: [SPAM] " in mx.arrival(user, spam, "Junk")
        else:
            with pytest.raises(smtplib.SMTPDataError, match=r"550, b'5\.7\.1 This message looks like spam"):
                client.sendmail("sender@example.org", [user], spam)
            door = "milter" if mx.mode == "milter" else "smtp"
            assert mx.daemon.metric("filterd_messages_total", door=door, outcome="refused") == 1
        client.sendmail("sender@example.org", [user], ham)
        assert b"[SPAM]" not in mx.arrival(user, ham)
    assert len(mx.dovecot.messages(user, "Junk")) == (mx.mode == "after-queue")
    assert "status=bounced" not in mx.postfix.log


@pytest.mark.parametrize("mx", ["milter"], indirect=True)
def test_the_milter_tags_a_folded_or_missing_subject(mx):
    user, seed = new_user(), next(seeds)
    folded = message("spam", seed).replace(b"Subject:", b"Subject: =?utf-8?q?caf=C3=A9?=\r\n")
    missing = message("spam", seed).replace(b"Subject:", b"Comments:")
    with mx.configured(classifiers={"spam": {"subject_tag": "[SPAM]"}}), mx.connect() as client:
        for raw, subject in ((folded, b"[SPAM] =?utf-8?q?caf=C3=A9?=\r\n "), (missing, b"[SPAM]\r\n")):
            client.sendmail("sender@example.org", [user], raw)
            assert b"\r\nSubject: " + subject in mx.arrival(user, raw, "Junk")
