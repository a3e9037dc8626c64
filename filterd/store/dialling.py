"""The pool of connections that a store's URL describes: to one server, or to the primary that Sentinels name.

Nothing connects yet. An option or a file that cannot be used raises InvalidInputError, which quotes no password.
"""

from typing import Any
from urllib.parse import unquote

from redis.asyncio import BlockingConnectionPool, SSLConnection
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import RedisError

from filterd.addresses import parse_sentinels, split_store_url
from filterd.errors import InvalidInputError

TIMEOUT = 5
SENTINEL_TIMEOUT = 1  # Short, since the next one is asked only after it.


class Pool(BlockingConnectionPool):
    _tls: Any = None

    def make_connection(self) -> Any:
        """All share the first one's TLS settings: loading the authorities for each would hold up mail."""
        connection = super().make_connection()  # type: ignore[no-untyped-call]
        if isinstance(connection, SSLConnection):
            self._tls = connection.ssl_context = self._tls or connection.ssl_context
            self._tls.get()
        return connection


class FailoverPool(SentinelConnectionPool, Pool):  # type: ignore[misc]  # They annotate release() differently.
    async def aclose(self) -> None:
        await super().aclose()
        await self.sentinel_manager.aclose()


def make_pool(url: str) -> Pool:
    try:
        pool = _failover_pool(url) if split_store_url(url).scheme.endswith("+sentinel") else Pool(**_options(url))
        pool.make_connection()  # Finds an unknown option or a bad file now.
    except (ValueError, TypeError, RedisError) as error:
        raise InvalidInputError(f"store.url: {error}") from None
    except OSError as error:
        cause = f"cannot use the file of ssl_ca_certs, ssl_certfile or ssl_keyfile: {error.strerror}"
        raise InvalidInputError(f"store.url: {cause}") from None
    return pool


def _options(url: str) -> dict[str, Any]:
    return {
        "protocol": 2,
        "max_connections": 32,
        "timeout": TIMEOUT,
        "socket_timeout": TIMEOUT,
        "socket_connect_timeout": TIMEOUT,
        "retry": Retry(NoBackoff(), 1, (RedisConnectionError,)),
        **parse_url(url.replace("+", "%2B")),  # A plus in a password is no space.
        "decode_responses": False,  # Other programs put it in a URL that they share.
    }


def _failover_pool(url: str) -> FailoverPool:
    parts = split_store_url(url)
    login, _, hosts = parts.netloc.rpartition("@")
    service, _, database = parts.path.strip("/").partition("/")
    options = _options(f"{parts.scheme.removesuffix('+sentinel')}://{login}@/{database}?{parts.query}")
    options["ssl"] = options.pop("connection_class", None) is SSLConnection
    sentinels = Sentinel(
        [(each.host, each.port) for each in parse_sentinels(hosts)],
        sentinel_kwargs={
            "protocol": 2,
            "username": options.pop("sentinel_username", None),
            "password": options.pop("sentinel_password", None),
            "socket_timeout": SENTINEL_TIMEOUT,
            "socket_connect_timeout": SENTINEL_TIMEOUT,
            **{name: value for name, value in options.items() if name.startswith("ssl")},
        },
    )
    return FailoverPool(unquote(service), sentinels, **options)  # type: ignore[no-untyped-call]
