"""The files of deploy/systemd and the ready configurations, each read by the program that will read it."""

import re
import shutil
import subprocess
import sys

import pytest

from filterd.config.loading import load_config
from filterd.daemon.workers import STOP_TIMEOUT
from tests.support.dovecot import DEPLOY

UNIT = (DEPLOY / "systemd/filterd.service").read_text()


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stderr


@pytest.mark.needs("systemd-analyze")
def test_systemd_accepts_the_unit_and_finds_it_hardened(tmp_path):
    unit = tmp_path / "filterd.service"
    unit.write_text(UNIT.replace("/opt/filterd/bin/filterd", sys.executable).replace("/bin/kill", "/bin/true"))
    assert "filterd.service" not in run("systemd-analyze", "verify", unit)
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_systemd_waits_longer_than_a_drain():
    assert int(re.search(r"TimeoutStopSec=(\d+)", UNIT)[1]) > STOP_TIMEOUT


@pytest.mark.needs("systemd-sysusers", "systemd-tmpfiles", root=True)
def test_the_folders_that_systemd_makes_are_those_of_the_ready_configuration(tmp_path):
    for kind in ("sysusers", "tmpfiles"):
        (tmp_path / f"etc/{kind}.d").mkdir(parents=True)
        shutil.copy(DEPLOY / f"systemd/filterd.{kind}", tmp_path / f"etc/{kind}.d/filterd.conf")
    run("systemd-sysusers", f"--root={tmp_path}")
    run("systemd-tmpfiles", f"--root={tmp_path}", "--create")
    uid = int(re.search(r"^filterd:x:(\d+)", (tmp_path / "etc/passwd").read_text(), re.MULTILINE)[1])
    config = load_config(DEPLOY / "filterd.toml")
    for folder, mode in ((config.data_dir, 0o700), (config.spool.path, 0o3733)):
        status = (tmp_path / folder.relative_to("/")).stat()
        assert (status.st_uid, status.st_mode & 0o7777) == (uid, mode)
    assert f"ReadWritePaths=-{config.spool.path}\n" in UNIT


def test_the_container_publishes_its_doors_on_loopback_and_allows_its_own_network():
    compose = (DEPLOY / "container/compose.yaml").read_text()
    doors = load_config(DEPLOY / "container/filterd.toml").open_doors().values()
    published = re.findall(r"^ +- (.*?):?\d+:(\d+)$", compose, re.MULTILINE)
    assert {host for host, _ in published} == {"127.0.0.1"}
    assert {door.listen.port for door in doors} <= {int(port) for _, port in published}
    assert all(re.search(r"subnet: (\S+)", compose)[1] in map(str, door.allow) for door in doors)
