"""Whether a Redis server keeps what it is given, and keeps it from others."""

import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from filterd.addresses import split_store_url
from filterd.config.schema import MIB
from filterd.doctor.findings import Finding, failure, ok, warning
from filterd.doctor.hosts import is_loopback
from filterd.store.inspection import Server

NEARLY_FULL = 0.8
SET_A_PASSWORD = "set requirepass in redis.conf, and put the password in store.url"


def check_server(server: Server) -> Iterator[Finding]:
    if not {"aof_enabled", "maxmemory", "maxmemory_policy", "used_memory"} <= server.info.keys():
        cure = "allow INFO, or see for yourself that it has appendonly yes and maxmemory-policy noeviction"
        yield warning("store settings", "the server does not tell them", cure)
        return
    if server.info.get("role") == "slave":
        yield failure("store role", "it is a replica, which takes no lesson", "point store.url at the primary")
    yield _persistence(server)
    yield _eviction(server.info["maxmemory_policy"])
    yield _memory(int(server.info["used_memory"]), int(server.info["maxmemory"]))


def _persistence(server: Server) -> Finding:
    check, cure = "store persistence", "set appendonly yes and appendfsync always in redis.conf"
    has_log = server.info["aof_enabled"] == "1"
    if "err" in (server.info.get("aof_last_write_status"), server.info.get("rdb_last_bgsave_status")):
        return failure(check, "the server's last write to disk failed", "free its disk, and read its log")
    if "appendfsync" not in server.settings:
        found = f"the append-only file is {'on' if has_log else 'off'}, and CONFIG, which tells the rest, is forbidden"
        return warning(check, found, "ask its provider whether each write is on disk or on a replica when it returns")
    if not has_log:
        return failure(check, "the append-only file is off, so a crash loses every lesson since a snapshot", cure)
    if (sync := server.settings["appendfsync"]) != "always":
        return warning(check, f"appendfsync is {sync}, so a power cut can lose the latest lessons", cure)
    return ok(check, "each lesson is on disk before it is acknowledged")


def _eviction(policy: str) -> Finding:
    if policy == "noeviction":
        return ok("store eviction", policy)
    found = f"under {policy}, a full server drops keys and says nothing"
    return failure("store eviction", found, "set maxmemory-policy noeviction in redis.conf")


def _memory(used: int, limit: int) -> Finding:
    found = f"{used / MIB:.0f} MiB used, " + (f"of {limit / MIB:.0f} MiB" if limit else "with no maxmemory")
    if not limit or used < NEARLY_FULL * limit:
        return ok("store memory", found)
    cure = "raise maxmemory, or lower history.max_size and history.excerpts_max_size"
    return (warning if used < limit else failure)("store memory", found, cure)


def check_access(url: str, settings: Mapping[str, str], needs_credential: bool) -> Finding:
    check, parts = "store access", split_store_url(url)
    is_local = parts.scheme == "unix" or ("sentinel" not in parts.scheme and is_loopback(parts.hostname or ""))
    if needs_credential:
        if is_local or parts.scheme.startswith("rediss"):
            return ok(check, "it needs a credential")
        return warning(check, "its password and mail text cross the network unencrypted", "use rediss:// in store.url")
    if not is_local or _takes_other_machines(settings):
        return failure(check, "other machines can read mail text and teach, with no password", SET_A_PASSWORD)
    if parts.scheme != "unix" or settings.get("port", "0") != "0":
        return warning(check, "every user of this machine can read mail text and teach", SET_A_PASSWORD)
    socket = Path(unquote(parts.path))
    with suppress(OSError):
        if socket.stat().st_mode & stat.S_IWOTH and socket.parent.stat().st_mode & stat.S_IXOTH:
            return failure(check, f"every user can connect to {socket}", "set unixsocketperm 660 in redis.conf")
    return ok(check, "only through a Unix socket that is closed to other users")


def _takes_other_machines(settings: Mapping[str, str]) -> bool:
    """
    >>> _takes_other_machines({"port": "6379", "protected-mode": "no", "bind": "* -::*"})
    True
    >>> _takes_other_machines({"port": "6379", "protected-mode": "no", "bind": "127.0.0.1 -::1"})
    False
    """
    hosts = [host.removeprefix("-") for host in settings.get("bind", "").split()] or ["*"]
    is_unprotected = settings.get("port") != "0" and settings.get("protected-mode") == "no"
    return is_unprotected and any("*" in host or not is_loopback(host) for host in hosts)
