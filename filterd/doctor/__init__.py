"""Checks an installation, and names the cure for each fault. No check needs another to pass, or the daemon to run."""

import asyncio
from pathlib import Path

from filterd.config.schema import Config
from filterd.doctor.account import service_account
from filterd.doctor.files import check_files
from filterd.doctor.next_hop import check_next_hops
from filterd.doctor.ports import check_ports
from filterd.doctor.result import Result
from filterd.doctor.spool import check_spool
from filterd.doctor.store import check_store


def run_checks(config: Config, file: Path | None) -> list[Result]:
    account = service_account(config.data_dir)
    return [
        *check_files(config, file, account),
        *check_spool(config.spool.path, account),
        *check_ports(config, account),
        *asyncio.run(check_next_hops(config, account)),
        *check_store(config),
    ]
