"""Who may call the API: the holders of named tokens, and the admin of the configuration or the data folder.

A worker checks tokens against its own copy, which follows the store, so they keep working while Redis is away.
"""

import asyncio
import hashlib
import os
import secrets
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, NoReturn, cast, get_args

from filterd.config.schema import Config
from filterd.errors import ForbiddenError, InvalidInputError
from filterd.names import check_author, known_name
from filterd.store.connection import Store
from filterd.store.credentials import Role, StoredToken, TokenStore

__all__ = ["TOKEN_FILE", "Caller", "Role", "TokenRegistry", "admin_token", "digest"]

SYNC_INTERVAL = 0.25
TOKEN_FILE = "admin-token"


class Caller(NamedTuple):
    """The holder of a token."""

    name: str
    role: Role

    def may(self, role: Role) -> bool:
        return self.role in (role, "admin")

    def require(self, role: Role) -> None:
        if not self.may(role):
            raise ForbiddenError(f"this needs the role {role}, and the token {self.name!r} has the role {self.role}")


ADMIN = Caller("admin", "admin")


def digest(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()


class TokenRegistry:
    def __init__(self, store: Store, admin_token: str = "") -> None:
        self.stored = TokenStore(store)
        self._admin = {digest(admin_token.encode()): ADMIN} if admin_token else {}
        self.by_digest = self._admin

    def caller(self, token: bytes) -> Caller | None:
        """The lookup is by digest, so its timing gives no token away."""
        return self.by_digest.get(digest(token))

    async def sync(self) -> None:
        named = await self.stored.all()
        self.by_digest = {token.digest: Caller(name, token.role) for name, token in named.items()} | self._admin

    async def try_sync(self) -> None:
        with suppress(Exception):  # Whatever is wrong with the store, mail must go on. The engine logs the outage.
            await self.sync()

    async def sync_forever(self) -> NoReturn:
        while True:
            await asyncio.sleep(SYNC_INTERVAL)
            await self.try_sync()

    async def add(self, typed_name: str, typed_role: str) -> tuple[Caller, str]:
        """Returns the token, which cannot be found out later."""
        name, role = check_author(typed_name), cast(Role, known_name(typed_role, get_args(Role), "role"))
        if ":" in name:
            raise InvalidInputError("a token's name cannot hold ':', which marks authors who gave no credential")
        token = secrets.token_hex(24)
        is_taken = name.casefold() in map(str.casefold, [ADMIN.name, *await self.stored.all()])
        if is_taken or not await self.stored.add(name, StoredToken(role, digest(token.encode()), time.time())):
            raise InvalidInputError(f"there is a token named {name!r} already")
        return Caller(name, role), token

    async def revoke(self, typed: str) -> str:
        name = known_name(typed, await self.stored.all(), "token")
        await self.stored.remove(name)
        return name


def admin_token(config: Config) -> str:
    if configured := config.http.token.get_secret_value().strip():
        return configured
    path = config.data_dir / TOKEN_FILE
    try:
        if not path.exists():
            _generate(path)
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise InvalidInputError(f"cannot keep the admin token in {path}: {error.strerror}") from None
    if not token:
        raise InvalidInputError(f"{path} is empty: delete it to have a new admin token made")
    return token


def _generate(path: Path) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:  # Made with mode 0600.
        print(secrets.token_urlsafe(32), file=draft, flush=True)
        os.fsync(draft.fileno())
    Path(draft.name).replace(path)
