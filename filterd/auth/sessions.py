"""Sessions on the dashboard. One stands for a token without holding it, and ends when that token is revoked."""

import hmac
import secrets
from typing import NamedTuple

from filterd.auth.tokens import Caller, TokenRegistry, digest
from filterd.store.connection import Store
from filterd.store.credentials import SessionStore, StoredSession

LIFETIME = 12 * 3600


def signature(key: str, text: str) -> str:
    return hmac.new(key.encode(), text.encode(), "sha256").hexdigest()


class Session(NamedTuple):
    """A signed-in browser. `secret` signs its forms."""

    caller: Caller
    secret: str

    def sign(self, text: str) -> str:
        return signature(self.secret, text)

    def has_signed(self, text: str, given: str) -> bool:
        return hmac.compare_digest(self.sign(text).encode(), given.encode())


class Sessions:
    def __init__(self, store: Store, tokens: TokenRegistry) -> None:
        self._tokens = tokens
        self._stored = SessionStore(store)

    async def open(self, token: bytes) -> str | None:
        """The cookie, or None for a token that is not known."""
        if not self._tokens.caller(token):
            return None
        cookie = secrets.token_urlsafe(32)
        session = StoredSession(signature(cookie, digest(token)), secrets.token_hex(32))
        await self._stored.add(digest(cookie.encode()), session, LIFETIME)
        return cookie

    async def find(self, cookie: str) -> Session | None:
        if cookie and (stored := await self._stored.find(digest(cookie.encode()))):
            for token_digest, caller in self._tokens.by_digest.items():
                if signature(cookie, token_digest) == stored.proof:
                    return Session(caller, stored.secret)
        return None

    async def close(self, cookie: str) -> None:
        await self._stored.remove(digest(cookie.encode()))
