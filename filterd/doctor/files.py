"""Checks that the daemon can use its files, and that other users cannot read the private ones."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from filterd.auth.tokens import TOKEN_FILE
from filterd.config.doors import TlsDoorConfig
from filterd.config.schema import Config
from filterd.doctor.account import Account
from filterd.doctor.result import Result, failure, ok, warning
from filterd.errors import InvalidInputError
from filterd.protocols.tls import server_context


def check_files(config: Config, file: Path | None, account: Account) -> Iterator[Result]:
    yield _configuration(config, file, account) if file else ok("configuration", "no file, so the defaults hold")
    yield _data_dir(config.data_dir, account)
    token_file = config.data_dir / TOKEN_FILE
    if not config.http.token and os.access(token_file, os.F_OK):
        yield _secret(TOKEN_FILE, token_file, account, forbidden_bits=stat.S_IRWXG | stat.S_IRWXO)
    for name, door in config.open_doors().items():
        if isinstance(door, TlsDoorConfig) and door.tls_certificate:
            yield _certificate(name, door, door.tls_key or door.tls_certificate, account)


def _configuration(config: Config, file: Path, account: Account) -> Result:
    if file.stat().st_mode & stat.S_IWOTH:
        return failure("configuration", f"every user can change {file}", f"chmod o-w {file}")
    url, text = config.store.url.get_secret_value(), file.read_text(encoding="utf-8-sig")
    has_password = "@" in url or "password=" in url
    secrets = [config.http.token.get_secret_value(), url if has_password else ""]
    holds_secret = any(secret and secret in text for secret in secrets)  # Else it is from the environment.
    return _secret("configuration", file, account, forbidden_bits=stat.S_IROTH if holds_secret else 0)


def _secret(check: str, path: Path, account: Account, forbidden_bits: int) -> Result:
    mode = stat.S_IMODE(path.stat().st_mode)
    if mode & forbidden_bits:
        cure = f"chmod {mode & ~forbidden_bits:o} {path}, and change the secret"
        return failure(check, f"{path} holds a secret, and its mode {mode:o} lets other users read it", cure)
    if not account.can_access(os.R_OK, path):
        cure = "give that user or its group the file, and a way through the folders above it"
        return failure(check, f"the user {account.name} cannot read {path}", cure)
    return ok(check, f"{path} has mode {mode:o}")


def _data_dir(folder: Path, account: Account) -> Result:
    if not account.can_create_in(folder):
        cure = "run as the user who owns it, or set data_dir to a folder that this user can write"
        return failure("data_dir", f"the user {account.name} cannot keep files in {folder}", cure)
    if not folder.exists():
        return ok("data_dir", f"{folder} will be made on first use")
    mode = stat.S_IMODE(folder.stat().st_mode)
    if mode & (stat.S_IWGRP | stat.S_IWOTH):
        return failure("data_dir", f"other users can replace the files in {folder}", f"chmod 700 {folder}")
    if mode & stat.S_IRWXO:
        return warning("data_dir", f"every user can enter {folder}", f"chmod 700 {folder}")
    return ok("data_dir", f"{folder} belongs to {account.name}, with mode {mode:o}")


def _certificate(name: str, door: TlsDoorConfig, key: Path, account: Account) -> Result:
    try:
        server_context(name, door)
    except InvalidInputError as error:
        return failure(f"{name} key", str(error), "name a PEM certificate and its key, without a passphrase")
    return _secret(f"{name} key", key, account, forbidden_bits=stat.S_IROTH)
