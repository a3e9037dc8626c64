"""Named tokens and dashboard sessions. Only a digest of each is stored; they are random, so a fast hash is enough."""

from typing import Literal

import msgspec

from filterd.store import keys
from filterd.store.connection import Store

Role = Literal["report", "read", "admin"]


class StoredToken(msgspec.Struct, frozen=True):
    role: Role
    digest: str
    created: float


class TokenStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def all(self) -> dict[str, StoredToken]:
        tokens = await self._store.read_hash(keys.TOKENS, msgspec.json.Decoder(StoredToken).decode)
        return dict(sorted(tokens.items()))

    async def add(self, name: str, token: StoredToken) -> bool:
        """False if the name is taken, or the token was revoked: a restore must not bring that back."""
        if await self._store.call(("SISMEMBER", keys.REVOKED, token.digest)):
            return False
        value = msgspec.json.encode(token)
        _, stored = await self._store.call_all([("HSETNX", keys.TOKENS, name, value), ("HGET", keys.TOKENS, name)])
        return bool(stored == value)

    async def remove(self, name: str) -> None:
        if token := (await self.all()).get(name):
            await self._store.call_all([("HDEL", keys.TOKENS, name), ("SADD", keys.REVOKED, token.digest)])


class StoredSession(msgspec.Struct, frozen=True):
    """A dashboard session. `proof` ties it to the token that opened it. `secret` never leaves the server."""

    proof: str
    secret: str


class SessionStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def add(self, digest: str, session: StoredSession, lifetime: int) -> None:
        await self._store.call(("SET", keys.SESSION + digest, msgspec.json.encode(session), "EX", lifetime))

    async def find(self, digest: str) -> StoredSession | None:
        return await self._store.load(StoredSession, "GET", keys.SESSION + digest)

    async def remove(self, digest: str) -> None:
        await self._store.call(("DEL", keys.SESSION + digest))
