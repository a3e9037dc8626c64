"""The whole daemon on its embedded Redis, driven as a mail server and a postmaster would."""

import email
import resource
import signal
import smtplib
import socket
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

from tests.support.certificates import Certificates
from tests.support.messages import lessons, message
from tests.support.next_hop import NextHopServer
from tests.support.site import eventually, free_port


@pytest.fixture
def site(site):
    site.output("learn", "--index", site.index(lessons(20)))
    return site


def test_mail_is_scored_corrected_and_measured(site):
    with site.serving() as daemon:
        assert [site.verdict_on(message("spam", seed)) for seed in range(100, 104)] == ["spam"] * 4
        assert site.verdict_on(message("ham", 100)) == "ham"
        assert daemon.metric("filterd_precision") is None
        site.output("learn", "ham", "-", stdin=next(raw for raw in site.delivered() if b"sender101@" in raw))
        eventually(lambda: daemon.verdict(message("spam", 101))["label"] == "ham")
        assert daemon.metric("filterd_precision", label="spam", basis="reported") == 0.75
        assert daemon.metric("filterd_recall", label="ham", basis="reported") == 0.5
        assert daemon.metric("filterd_messages_total", door="smtp", outcome="delivered") == 5
        assert daemon.metric("filterd_lessons", label="ham") == 21


def test_the_log_has_a_line_a_message_and_no_mail_text(site):
    with site.serving(), smtplib.SMTP("127.0.0.1", site.smtp_port, "client.example.org") as client:
        client.ehlo()
        client.docmd("XFORWARD IDENT=4F3A1")
        client.sendmail("sender@example.org", ["reader@example.org"], message("spam", 100))
    id = email.message_from_bytes(site.delivered()[0])["X-Filterd-Id"]
    [line] = [line for line in site.log.read_text().splitlines() if id in line]
    assert f"id={id} queue_id=4F3A1 spam=spam door=smtp outcome=delivered" in line
    assert not any(word in site.log.read_text() for word in ("example.org", "casino", "jackpot"))


def test_lmtp_in_and_several_classifiers(site):
    port, teams = free_port(), ("billing", "support", "sales")
    site.configure(
        lmtp={"listen": f"127.0.0.1:{port}", "next_hop": "maildir:Maildir"}, classifiers={"route": {"labels": teams}}
    )
    site.output("learn", "--classifier", "route", "--index", site.index(lessons(8, teams), "teams"))
    with site.serving(), smtplib.LMTP("127.0.0.1", port, "client.example.org") as client:
        client.sendmail("sender@example.org", ["desk@example.org"], message("billing", 99))
    assert email.message_from_bytes(site.delivered()[0])["X-Filterd-Route"] == "billing"


def test_every_worker_takes_up_a_lesson_and_the_trainer_refits(site):
    site.configure(workers=2)
    with site.serving() as daemon, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda lesson: daemon.post(f"/v1/learn/spam/{lesson[0]}", lesson[1]), lessons(20, start=20)))
        eventually(lambda: daemon.metric("filterd_generation") == 2)
        expected = site.json("classify", "-", stdin=message("sales", 1))["verdicts"]["spam"]
        for paused in ("worker 0", "worker 1"):
            daemon.child(paused).suspend()
            eventually(lambda: daemon.verdict(message("sales", 1)) == expected)
            daemon.child(paused).resume()


def test_whatever_dies_is_replaced(site):
    with site.serving() as daemon:
        for process in (daemon.child("worker 0"), daemon.child("the trainer"), daemon.redis()):
            process.kill()
        eventually(lambda: daemon.answers("/readyz") and daemon.metric("filterd_restarts_total") == 3)
        assert site.verdict_on(message("spam", 100)) == "spam"
        assert daemon.post("/v1/learn/spam/ham", message("ham", 100))["result"] == "new"


def test_kill_9_loses_no_acknowledged_lesson_and_no_accepted_mail(site):
    with site.serving() as daemon:
        for seed in range(5):
            daemon.post("/v1/learn/spam/spam", message("sales", seed))
            site.send(message("ham", 100 + seed))
        before = daemon.verdict(message("sales", 99))
        daemon.kill_everything()
    assert len(site.delivered()) == 5
    with site.serving() as daemon:
        assert daemon.metric("filterd_lessons", label="spam") == 25
        assert daemon.verdict(message("sales", 99)) == before


def test_workers_do_not_outlive_a_killed_supervisor(site):
    with site.serving() as daemon:
        orphans = [daemon.child("worker 0"), daemon.child("the trainer")]
        daemon.process.kill()
        eventually(lambda: all(map(has_ended, orphans)))
    with site.serving() as daemon:
        assert daemon.verdict(message("spam", 100))["label"] == "spam"
    assert daemon.redis() is None


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_sigterm_lets_a_message_under_way_finish(site):
    with site.serving() as daemon:
        client = smtplib.SMTP("127.0.0.1", site.smtp_port, "client.example.org")
        client.ehlo()
        client.mail("sender@example.org")
        client.rcpt("reader@example.org")
        daemon.process.terminate()
        eventually(lambda: not listening(site.smtp_port))
        assert client.data(message("ham", 100))[0] == 250
        client.close()
        assert daemon.process.wait(60) == 0
    assert daemon.redis() is None
    assert site.json("status")["classifiers"]["spam"]["window"]["messages"] == 1


def test_a_next_hop_that_is_down_defers_mail_and_shows_in_readiness(site):
    port = free_port()
    site.configure(smtp={"next_hop": f"smtp://127.0.0.1:{port}"})
    with site.serving() as daemon:
        with pytest.raises(smtplib.SMTPException, match=r"\(4\d\d"):
            site.send(message("ham", 100))
        assert "is down" in daemon.http.get("/readyz").json()["error"]
        with NextHopServer(port=port).in_thread() as hop:
            assert daemon.answers("/readyz")
            site.send(message("ham", 100))
            assert hop.deliveries[0].data.endswith(message("ham", 100))


def test_50_mb_arrive_whole(site):
    raw = message("spam", 100) + (b"x" * 998 + b"\r\n") * 52_500
    with site.serving():
        assert site.verdict_on(raw) != "unscored"


def test_the_generated_token_is_private_and_works(site):
    site.configure(http={"token": ""})
    with site.serving() as daemon:
        file = site.folder / "data" / "admin-token"
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert daemon.http.get("/v1/status").status_code == 401
        assert daemon.http.get("/v1/status", headers={"Authorization": f"Bearer {file.read_text().strip()}"}).is_success


def test_a_port_in_use_gets_one_line(site):
    with socket.create_server(("127.0.0.1", site.smtp_port)):
        assert f"smtp.listen: cannot listen on 127.0.0.1:{site.smtp_port}" in site.failure("serve")


def limit_files(site, option):
    """The site's commands start under `ulimit OPTION`."""
    command = site.command
    site.command = lambda *words: ["sh", "-c", f'ulimit {option} && exec "$@"', "sh", *command(*words)]


@pytest.fixture
def many_files():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("clients", ["refused", "admitted", "before their handshake"])
def test_idle_http_clients_do_not_stop_smtp(site, many_files, clients):
    site.configure(http={"idle_timeout": 600, "max_connections": 1200 if clients == "admitted" else 256})
    limit_files(site, "-Sn 1024" if clients == "admitted" else "-n 1024")
    with site.serving() as daemon, ExitStack() as stack:
        if clients == "before their handshake":
            site.configure(http=Certificates(site.folder).door_keys)
            eventually(lambda: "INFO ready" in site.log.read_text())
            old_worker = daemon.child("worker 0")
            daemon.process.send_signal(signal.SIGHUP)
            eventually(lambda: has_ended(old_worker) and site.log.read_text().count("INFO ready") == 2)
        for _ in range(1100):
            stack.enter_context(socket.create_connection(("127.0.0.1", site.http_port), timeout=30))
        if clients == "admitted":
            eventually(lambda: daemon.child("worker 0").num_fds() > 1100)
        else:
            eventually(lambda: site.log.read_text().count("turned away") >= 1100 - 256)
        assert site.verdict_on(message("spam", 100)) == "spam"
    assert "ERROR" not in site.log.read_text()


def test_a_file_limit_too_low_for_the_doors_gets_one_line(site):
    limit_files(site, "-n 512")
    assert "but the limit is 512: raise it" in site.failure("serve")
