"""Parses the configuration's socket addresses, next hops and store URLs. Bad text raises ValueError."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import SplitResult, urlsplit

SENTINEL_PORT = 26379
_SENTINELS = re.compile(r"(?i)\w+\+sentinel://(?:[^/?#]*@)?([^/?#]*)")


@dataclass(frozen=True)
class TcpAddress:
    """A host and a port.

    >>> TcpAddress.parse("[::1]:10025")
    TcpAddress(host='::1', port=10025)
    """

    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "TcpAddress":
        problem = ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:10025")
        try:
            parts = urlsplit(f"//{text.strip()}")
            host, port = parts.hostname, parts.port
        except ValueError:
            raise problem from None
        if not host or not port or parts.path.strip("/") or parts.query or parts.username:
            raise problem
        return cls(host, port)

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class UnixAddress:
    path: Path

    def __str__(self) -> str:
        return f"unix:{self.path}"


Address = TcpAddress | UnixAddress


def parse_address(text: str) -> Address:
    """
    >>> print(parse_address("/run/filterd/milter.sock"), parse_address("inet:127.0.0.1:10027"))
    unix:/run/filterd/milter.sock 127.0.0.1:10027
    """
    text = text.strip()
    if not text.lower().startswith(("unix:", "/")):
        return TcpAddress.parse(text.removeprefix("inet:"))
    if not (path := re.sub(r"(?i)^unix:(//)?", "", text)):
        raise ValueError(f"{text!r} names no socket: write unix:PATH")
    return UnixAddress(Path(path))


def parse_sentinels(text: str) -> list[TcpAddress]:
    """
    >>> print(*parse_sentinels("a.example.org:26380,[::1]"))
    a.example.org:26380 [::1]:26379
    """
    hosts = map(str.strip, text.split(","))
    return [TcpAddress.parse(host if re.search(r":\d+$", host) else f"{host}:{SENTINEL_PORT}") for host in hosts]


@dataclass(frozen=True)
class ServerHop:
    protocol: Literal["smtp", "lmtp"]
    address: Address

    def __str__(self) -> str:
        return f"{self.protocol}:{'//' if isinstance(self.address, TcpAddress) else ''}{self.address}"


@dataclass(frozen=True)
class MaildirHop:
    path: Path

    def __str__(self) -> str:
        return f"maildir:{self.path}"


NextHop = ServerHop | MaildirHop


def parse_next_hop(text: str) -> NextHop:
    """
    >>> print(parse_next_hop("LMTP://localhost:24"), parse_next_hop("lmtp:unix:/run/dovecot/lmtp"))
    lmtp://localhost:24 lmtp:unix:/run/dovecot/lmtp
    """
    scheme, _, rest = text.strip().partition(":")
    match scheme.lower():
        case "smtp" | "lmtp" as protocol if rest.startswith("//"):
            return ServerHop(protocol, TcpAddress.parse(rest[2:]))
        case "smtp" | "lmtp" as protocol if rest.lower().startswith("unix:"):
            return ServerHop(protocol, parse_address(rest))
        case "maildir" if rest:
            return MaildirHop(Path(rest.removeprefix("//")))
    raise ValueError(
        f"{text!r} is not smtp://HOST:PORT, lmtp://HOST:PORT, smtp:unix:PATH, lmtp:unix:PATH or maildir:PATH"
    )


def split_store_url(url: str) -> SplitResult:
    """`urlsplit` would refuse a list of Sentinels with an IPv6 address in it, as one malformed host.

    >>> split_store_url("redis+sentinel://:secret@[::1],[::2]:26380/mail?db=1")[:4]
    ('redis+sentinel', ':secret@[::1],[::2]:26380', '/mail', 'db=1')
    """
    if not (listed := _SENTINELS.match(url)):
        return urlsplit(url)
    parts = urlsplit(url[: listed.start(1)] + url[listed.end(1) :])
    return parts._replace(netloc=parts.netloc + listed[1])


def without_password(url: str) -> str:
    parts = split_store_url(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
