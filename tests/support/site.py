"""A filterd site in a folder of its own: its configuration, its commands and its daemon, as a user runs them."""

import email
import json
import os
import signal
import smtplib
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

TOKEN = "test-token"

_ports_given = set()


def free_port():
    """Never the same twice, since the server that got it may not be listening yet."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        if port not in _ports_given:
            _ports_given.add(port)
            return port


def eventually(condition, timeout=30):
    """Waits for something to become true, and returns it."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return result


def as_toml(settings, prefix=""):
    lines = []
    for key, value in settings.items():
        lines += (
            [as_toml(value, f"{prefix}{key}.")] if isinstance(value, dict) else [f"{prefix}{key} = {json.dumps(value)}"]
        )
    return "\n".join(lines)


def merged(base, changes):
    nested = {key: merged(base.get(key, {}), value) for key, value in changes.items() if isinstance(value, dict)}
    return base | changes | nested


class Site:
    def __init__(self, folder, **settings):
        self.folder = folder
        self.config = folder / "filterd.toml"
        self.maildir = folder / "Maildir"
        self.log = folder / "serve.log"
        self.smtp_port, self.http_port = free_port(), free_port()
        self.settings = {
            "data_dir": "data",
            "workers": 1,
            "smtp": {"listen": f"127.0.0.1:{self.smtp_port}", "next_hop": "maildir:Maildir"},
            "http": {"listen": f"127.0.0.1:{self.http_port}", "token": TOKEN},
            "classifiers": {"spam": {"min_ham": 10, "min_spam": 10}},
        }
        folder.mkdir(exist_ok=True)
        self.configure(**settings)

    def configure(self, **settings):
        self.settings = merged(self.settings, settings)
        self.config.write_text(as_toml(self.settings))

    def command(self, *words):
        return [sys.executable, "-m", "filterd", "--config", str(self.config), *map(str, words)]

    def run(self, *words, stdin=b"", env=None):
        done = subprocess.run(self.command(*words), input=stdin, capture_output=True, env=os.environ | (env or {}))
        return subprocess.CompletedProcess(done.args, done.returncode, done.stdout.decode(), done.stderr.decode())

    def output(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *words, **options):
        return json.loads(self.output(*words, "--json", **options))

    def failure(self, *words, **options):
        """The one line with which a command fails."""
        done = self.run(*words, **options)
        assert done.returncode != 0
        [line] = done.stderr.splitlines()
        return line

    def save(self, name, raw):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(raw)
        return path

    def index(self, lessons, name="index"):
        rows = [f"{label} {self.save(f'{name}.d/{at:05}.eml', raw)}\n" for at, (label, raw) in enumerate(lessons)]
        return self.save(name, "".join(rows).encode())

    def delivered(self):
        return [path.read_bytes() for path in sorted(self.maildir.glob("new/*"))]

    def send(self, raw, to=("reader@example.org",)):
        with smtplib.SMTP("127.0.0.1", self.smtp_port, "client.example.org") as client:
            client.sendmail("sender@example.org", to, raw)

    def verdict_on(self, raw):
        """Sends a message, checks that it arrived whole, and reads the verdict from its headers."""
        before = set(self.maildir.glob("new/*"))
        self.send(raw)
        [delivered] = [path.read_bytes() for path in set(self.maildir.glob("new/*")) - before]
        assert delivered.endswith(raw)
        return email.message_from_bytes(delivered[:4096])["X-Filterd-Spam"]

    @contextmanager
    def serving(self, wait_for="/readyz"):
        with self.log.open("ab") as log:
            process = subprocess.Popen(self.command("serve"), stderr=log)
        daemon = Daemon(self, process)
        try:
            eventually(lambda: daemon.answers(wait_for))
            yield daemon
        finally:
            daemon.stop()


class Daemon:
    def __init__(self, site, process):
        self.site = site
        self.process = process
        self.http = httpx.Client(
            base_url=f"http://127.0.0.1:{site.http_port}",
            headers={"Authorization": f"Bearer {TOKEN}", "Connection": "close"},
            timeout=60,
            trust_env=False,
            verify=False,
        )

    def answers(self, path):
        assert self.process.poll() is None, self.site.log.read_text()
        with suppress(httpx.TransportError):
            return self.http.get(path).is_success

    def post(self, path, raw=b"", **query):
        reply = self.http.post(path, content=raw, params=query)
        assert reply.is_success, reply.text
        return reply.json()

    def verdict(self, raw, classifier="spam", **query):
        return self.post("/v1/classify", raw, **query)["verdicts"][classifier]

    def metric(self, name, **labels):
        """The sum of the samples that have those labels, or None if there is none."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        values = [sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items()]
        return sum(values) if values else None

    def reload(self, **settings):
        """Changes the configuration, and waits until it is in force."""
        starts = self.site.log.read_text().count("INFO ready")
        self.site.configure(**settings)
        self.process.send_signal(signal.SIGHUP)
        eventually(lambda: self.site.log.read_text().count("INFO ready") > starts)

    def child(self, name):
        """The process that the log last announced under that name."""
        pid = self.site.log.read_text().rpartition(f"{name} has pid ")[2].split()[0]
        return psutil.Process(int(pid))

    def redis(self):
        folder = str((self.site.folder / "data" / "redis").resolve())
        found = (p for p in psutil.process_iter(["cwd", "name"]) if p.info["cwd"] == folder)
        return next(found, None)

    def kill_everything(self):
        for process in [psutil.Process(self.process.pid), *psutil.Process(self.process.pid).children()]:
            process.kill()
        self.process.wait()

    def stop(self):
        self.http.close()
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)
