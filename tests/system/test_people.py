"""Each person's own filter, from a real Postfix to a real Dovecot whose logins have no domain.

One filterd, one Dovecot and one Postfix for each mode serve all the tests, so each test has people of its own.
"""

import email
import itertools
import smtplib
import ssl
import time
from contextlib import ExitStack
from functools import cache
from types import SimpleNamespace

import pytest
import trustme

from filterd.mail.reader import read_message
from filterd.rules.rulebook import GTUBE
from tests.support.dovecot import PASSWORD, needs_dovecot, private_dovecot
from tests.support.messages import sparse_message, text
from tests.support.postfix import deployed_postfix, needs_postfix
from tests.support.signing import sign, verifies
from tests.support.site import Site, eventually, free_port

pytestmark = [needs_postfix, needs_dovecot]

FRAGMENTS = {
    "milter": ("milter.main.cf",),
    "milter-and-delivery": ("milter.main.cf", "delivery.master.cf"),
    "after-queue": ("after-queue.master.cf", "submission.master.cf"),
    "before-queue": ("before-queue.master.cf", "submission.master.cf"),
}
AWKWARD_BODY = b".\r\n..\r\n" + b"x" * 2000 + b"\r\ncaf\xc3\xa9 \r\n"
# Lessons bear this, or the site's model would take the servers' headers for a mark of whatever a test has moved.
TRACE = (
    b"Received: from mx.example.org ([127.0.0.1]) by localhost with LMTP id 1 (envelope-from\r\n"
    b"\t<bounces@lists.example.org>) for <reader@example.org>; Fri, 1 Jan 2027 09:00:00 +0000\r\n"
    b"Received: from client.example.org (localhost [127.0.0.1]) by mx.example.org (Postfix) with ESMTP id 2\r\n"
    b"\tfor <reader@example.org>; Fri, 1 Jan 2027 09:00:00 +0000 (UTC)\r\n"
    b"Received: from client.example.org (unknown [127.0.0.1]) by mx.example.org (Postfix) with ESMTP id 3\r\n"
    b"\tfor <reader@example.org>; Fri, 1 Jan 2027 09:00:00 +0000 (UTC)\r\n"
)

seeds = itertools.count(100)


def in_modes(*modes):
    return pytest.mark.parametrize("mx", modes, indirect=True)


in_each_mode = in_modes("milter", "milter-and-delivery", "after-queue")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    ports = {number: free_port() for number in range(10024, 10030)}
    at = {number: f"127.0.0.1:{port}" for number, port in ports.items()}
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    tls = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())

    @cache
    def postfix(mode):
        transport = f"filterd-delivery:inet:{at[10024]}" if "delivery" in mode else f"lmtp:inet:{mailboxes}"
        settings = f"""
virtual_mailbox_domains = example.org
virtual_transport = {transport}
smtpd_sasl_type = dovecot
smtpd_sasl_path = {logins}
smtpd_tls_security_level = may
smtpd_tls_chain_files = {folder}/server.pem
"""
        return running.enter_context(deployed_postfix(*FRAGMENTS[mode], ports=ports, settings=settings))

    with ExitStack() as running:
        dovecot = running.enter_context(private_dovecot(domains=False))
        mailboxes, logins = f"127.0.0.1:{dovecot.lmtp_port}", dovecot.root / "run/auth-client"
        logins.chmod(0o666)
        site = Site(
            folder,
            authserv_id="mx.example.org",
            people={"domains": ["example.org"]},
            smtp={"listen": at[10025], "next_hop": f"smtp://{at[10026]}"},
            lmtp={"listen": at[10024], "next_hop": dovecot.next_hop},
            milter={"listen": at[10027]},
            submission={"listen": at[10028], "next_hop": f"smtp://{at[10029]}"},
            spool={"path": str(dovecot.spool)},
        )
        kinds = list(itertools.product(("ham", "spam"), ("pass", "none", "fail")))
        lessons = [(topic, TRACE + mail(topic, new_sender("sender"), dmarc=dmarc)) for topic, dmarc in kinds * 20]
        site.output("learn", "--index", site.index(lessons))
        daemon = running.enter_context(site.serving())
        yield SimpleNamespace(site=site, daemon=daemon, dovecot=dovecot, tls=tls, postfix_in=postfix)


@pytest.fixture
def mx(request, servers):
    exchange = Exchange(mode=request.param, postfix=servers.postfix_in(request.param), **vars(servers))
    yield exchange
    assert "status=bounced" not in exchange.postfix.log and "status=deferred" not in exchange.postfix.log


class Exchange(SimpleNamespace):
    """People are given by their logins."""

    def send(self, raw, *people):
        with smtplib.SMTP("127.0.0.1", self.postfix.port, "client.example.org") as client:
            assert not client.sendmail("bounces@lists.example.org", [f"{each}@example.org" for each in people], raw)

    def submit(self, person, recipient, raw):
        with smtplib.SMTP("127.0.0.1", self.postfix.submission_port, "client.example.org") as client:
            client.starttls(context=self.tls)
            client.login(person, PASSWORD)
            client.sendmail(f"{person}@example.org", [recipient], raw)

    def copy(self, person, raw):
        """The folder of the one copy that arrives, and that copy, which must be what was sent below new headers."""

        def found():
            folders = {folder: self.dovecot.messages(person, folder) for folder in ("INBOX", "Junk")}
            return [(folder, each) for folder in folders for each in folders[folder] if read_message(each).id == id]

        id = read_message(raw).id
        [(folder, copy)] = eventually(found, timeout=10)
        assert copy.endswith(raw) and verifies(copy)
        assert len(email.message_from_bytes(copy).get_all("X-Filterd-Spam")) == 1
        return folder, copy

    def folders(self, raw, *people):
        """Sends one message to all of them, and says where each finds it."""
        self.send(raw, *people)
        return [self.copy(each, raw)[0] for each in people]

    def move(self, person, source, target):
        """Returns once the worker has caught up with the report."""
        self.dovecot.move(person, source, target)
        eventually(lambda: not any(self.dovecot.spool.iterdir()))
        learned = time.time()
        eventually(lambda: time.time() - learned > self.daemon.metric("filterd_replica_lag_seconds"))

    def senders(self, person):
        return self.daemon.http.get("/v1/senders", params={"person": person}).json()

    def history(self, raw, arrivals=1):
        """The recipient, verdict and outcome of each copy, for each arrival."""

        def found():
            past = self.daemon.http.get("/v1/history", params={"id": read_message(raw).id}).json()
            return past and len(past[0]["arrivals"]) >= arrivals and past[0]["arrivals"]

        return [
            sorted((copy["recipient"], copy["verdicts"]["spam"], copy["outcome"]) for copy in each["copies"])
            for each in eventually(found, timeout=10)
        ]


def new(*roles):
    return [f"{role}{next(seeds)}" for role in roles]


def new_sender(role):
    return f"{role}@{role}{next(seeds)}.example.org"


def mail(topic, sender, *, dmarc="pass", headers="", body=""):
    """No two are near copies. Its Authentication-Results stands for the one that the site's DMARC check would add."""
    seed = next(seeds)
    results = f"Authentication-Results: mx.example.org; dmarc={dmarc} header.from={sender.partition('@')[2]}\r\n"
    head = f"From: {sender}\r\nSubject: {text(topic, seed, 4)}\r\nMessage-ID: <{seed}@example.org>\r\n{headers}"
    head += "Date: Fri, 1 Jan 2027 09:00:00 +0000\r\n"
    words = body or f"{text(topic, seed)} {sparse_message('news', seed).decode().strip()}"
    return results.encode() + sign(f"{head}\r\n{words}\r\n".encode() + AWKWARD_BODY)


@in_each_mode
def test_a_junked_newsletter_goes_to_junk_for_that_reader_alone(mx):
    (reader, colleague), news = new("reader", "colleague"), new_sender("news")
    assert mx.folders(mail("ham", news), reader, colleague) == ["INBOX", "INBOX"]
    mx.move(reader, "INBOX", "Junk")
    second = mail("ham", news)
    assert mx.folders(second, reader) + mx.folders(second, colleague) == ["Junk", "INBOX"]

    # The milter has one verdict for a message, so people who differ get the site's.
    third, is_shared = mail("ham", news), mx.mode == "milter"
    assert mx.folders(third, reader, colleague) == ["INBOX" if is_shared else "Junk", "INBOX"]
    for person, other in itertools.permutations((reader, colleague)):
        assert other.encode() not in mx.copy(person, third)[1]
    assert b"personal" not in mx.copy(colleague, third)[1]
    history = mx.history(third, arrivals=2 if "delivery" in mx.mode else 1)
    assert [copy[:2] for copy in history[-1]] == [
        (f"{colleague}@example.org", "ham"),
        (f"{reader}@example.org", "ham" if is_shared else "spam"),
    ]


@in_each_mode
def test_moving_it_back_undoes_that(mx):
    [reader], news = new("reader"), new_sender("news")
    assert mx.folders(mail("ham", news), reader) == ["INBOX"]
    for source, target in itertools.pairwise(("INBOX", "Junk", "Trash", "INBOX")):
        mx.move(reader, source, target)
    assert mx.folders(mail("ham", news), reader) == ["INBOX"]


@in_each_mode
def test_a_rescue_trusts_a_proven_sender_for_that_reader_and_no_forgery(mx):
    (reader, colleague), shop = new("reader", "colleague"), new_sender("shop")
    assert mx.folders(mail("spam", shop), reader) == ["Junk"]
    mx.move(reader, "Junk", "INBOX")
    offer = mail("spam", shop)
    assert mx.folders(offer, reader) + mx.folders(offer, colleague) == ["INBOX", "Junk"]
    assert mx.folders(mail("spam", shop), reader, colleague) == ["Junk" if mx.mode == "milter" else "INBOX", "Junk"]
    assert mx.folders(mail("spam", shop, dmarc="fail"), reader) == ["Junk"]
    # The site's own result stands above one that the sender wrote.
    failed = b"Authentication-Results: mx.example.org; dmarc=fail\r\n"
    assert mx.folders(failed + mail("spam", shop), reader) == ["Junk"]


@in_modes("milter", "after-queue")
def test_a_rescue_without_proof_follows_the_content_alone(mx):
    [reader], shop = new("reader"), new_sender("shop")
    words = text("spam", shop, 150)
    assert mx.folders(mail("spam", shop, dmarc="none", body=f"{words} today"), reader) == ["Junk"]
    mx.move(reader, "Junk", "INBOX")
    assert mx.folders(mail("spam", shop, dmarc="none", body=f"{words} tomorrow"), reader) == ["INBOX"]
    assert mx.folders(mail("spam", shop, dmarc="none"), reader) == ["Junk"]


@in_each_mode
def test_a_reply_to_what_a_user_sent_is_trusted_with_proof(mx):
    (reader, colleague), supplier = new("reader", "colleague"), new_sender("supplier")
    question = mail("ham", f"{reader}@example.org")
    mx.submit(reader, supplier, question)
    eventually(lambda: mx.senders(reader)["correspondents"] == 1, timeout=10)
    answering = f"In-Reply-To: {email.message_from_bytes(question)['Message-ID']}\r\n"
    reply = mail("spam", supplier, headers=answering)
    assert mx.folders(reply, reader) + mx.folders(reply, colleague) == ["INBOX", "Junk"]
    assert mx.folders(mail("spam", supplier), reader) == ["INBOX"]
    assert mx.folders(mail("spam", supplier, headers=answering, dmarc="fail"), reader) == ["Junk"]
    assert mx.folders(mail("spam", new_sender("stranger"), headers=answering), reader) == ["Junk"]


@in_each_mode
def test_a_login_a_tag_and_capitals_are_one_person(mx):
    [reader], news = new("reader"), new_sender("news")
    first, second = mail("ham", news), mail("ham", news)
    mx.send(first, f"{reader}+news")
    assert mx.copy(reader, first)[0] == "INBOX"
    mx.move(reader.title(), "INBOX", "Junk")
    mx.send(second, f"{reader.upper()}+Other")
    assert mx.copy(reader, second)[0] == "Junk"


@in_modes("milter-and-delivery")
def test_the_door_at_delivery_scores_mail_between_users_too(mx):
    reader, colleague = new("reader", "colleague")
    raw = mail("spam", f"{colleague}@example.org", dmarc="none")
    mx.submit(colleague, f"{reader}@example.org", raw)
    assert mx.copy(reader, raw)[0] == "Junk"


@in_modes("milter", "before-queue")
class TestRejecting:
    @pytest.fixture(scope="class", autouse=True)
    @staticmethod
    def doubtful(servers):
        """Turns rejection on, and gives a message that is spam, but below the threshold for rejecting."""
        site, daemon = servers.site, servers.daemon
        mixes = (f"{text('spam', 1, length)} {text('ham', 1, 60 - length)}" for length in range(20, 60))
        candidates = (mail("spam", new_sender("shop"), body=words) for words in mixes)
        raw = next(each for each in candidates if daemon.verdict(each)["probabilities"]["spam"] > 0.8)
        usual = site.settings
        daemon.reload(
            smtp={"before_queue": True, "reject_spam": True},
            milter={"reject_spam": True},
            classifiers={"spam": {"spam_threshold": 0.55, "reject_threshold": 0.97}},
        )
        yield raw
        site.settings = usual
        daemon.reload()

    def refuses(self, mx, raw, *people):
        with pytest.raises(smtplib.SMTPDataError, match=r"550, b'5\.7\.1 This message looks like spam"):
            mx.send(raw, *people)

    def test_spam_below_the_threshold_is_tagged(self, mx, doubtful):
        assert mx.folders(doubtful, *new("reader")) == ["Junk"]

    def test_postmaster_gets_what_is_refused_to_others_and_history_shows_both(self, mx):
        [reader], raw = new("reader"), mail("spam", new_sender("casino"))
        self.refuses(mx, raw, reader)
        assert mx.folders(raw, "postmaster", reader) == ["Junk", "Junk"]
        refused, accepted = mx.history(raw, arrivals=2)
        assert refused == [(f"{reader}@example.org", "spam", "refused")]
        assert [copy[:2] for copy in accepted] == [("postmaster@example.org", "spam"), refused[0][:2]]
        assert "refused" not in {outcome for *_, outcome in accepted}

    def test_a_trusting_recipient_gets_nothing_into_another_inbox(self, mx):
        (reader, colleague), shop = new("reader", "colleague"), new_sender("shop")
        mx.daemon.post("/v1/allow", person=reader, sender=shop)
        assert mx.folders(mail("spam", shop), reader) == ["INBOX"]
        assert mx.folders(mail("spam", shop), reader, colleague) == ["Junk" if mx.mode == "milter" else "INBOX", "Junk"]
        self.refuses(mx, mail("spam", shop), colleague)
        self.refuses(mx, mail("spam", shop, dmarc="fail"), reader)

    def test_one_persons_report_refuses_nothing(self, mx):
        [reader], news = new("reader"), new_sender("news")
        assert mx.folders(mail("ham", news), reader) == ["INBOX"]
        mx.move(reader, "INBOX", "Junk")
        assert mx.folders(mail("ham", news), reader) == ["Junk"]

    def test_gtube_is_refused(self, mx):
        self.refuses(mx, mail("ham", new_sender("tester"), body=f"{text('ham', 1)}\r\n{GTUBE}"), *new("reader"))
