"""Stores on loopback: a real Redis that a test can kill, a primary with replicas under Sentinels, and fakeredis."""

import shutil
import socket
import struct
import subprocess
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import mkdtemp
from unittest.mock import patch
from urllib.parse import quote

import fakeredis
import redis
from fakeredis._clients._tcp_server import TCPFakeRequestHandler
from fakeredis.commands_mixins.bitmap_mixin import BitmapCommandsMixin

from filterd.sequences import batches
from tests.support.site import eventually, free_port


class RedisServer:
    def __init__(self, folder, *options, password=None, certificates=None):
        self.folder, self.options, self.port = folder, list(options), free_port()
        login = f":{quote(password, safe='')}@" if password else ""
        self.url = f"redis://{login}127.0.0.1:{self.port}/0"
        self.options += ["--port", "0" if certificates else str(self.port)]
        if password:
            self.options += ["--requirepass", password]
        if certificates:
            self.url = f"rediss://{login}127.0.0.1:{self.port}/0?ssl_ca_certs={certificates.authority}"
            self.options += ["--tls-port", str(self.port), "--tls-auth-clients", "no", "--tls-replication", "yes"]
            self.options += ["--tls-cert-file", certificates.certificate, "--tls-key-file", certificates.key]
            self.options += ["--tls-ca-cert-file", certificates.authority]
        self.client = redis.Redis.from_url(self.url, protocol=2, retry=None)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        program = shutil.which("redis-server") or shutil.which("valkey-server")
        assert program, "the tests need redis-server: run `make test`"
        command = [program, *self.options, "--bind", "127.0.0.1", "--save", ""]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        eventually(self._answers)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()


class FakeRedis(ExitStack):
    """fakeredis behind a TCP port, so that subprocesses reach it too. It has RedisServer's `url` and `client`."""

    def __enter__(self):
        server = self.enter_context(fakeredis.TcpFakeServer(("127.0.0.1", 0)))
        server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server.socket.listen(128)
        server.RequestHandlerClass = _FakeHandler
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.callback(server.shutdown)
        self.enter_context(patch.object(BitmapCommandsMixin, "_bitfield", _bitfield))
        self.url = f"redis://127.0.0.1:{server.server_address[1]}/0"
        self.client = self.enter_context(redis.Redis.from_url(self.url, protocol=2, retry=None))
        _add_struct(self.client, server.fake_server)
        return self


class _FakeHandler(TCPFakeRequestHandler):
    """fakeredis writes to a non-blocking socket, which fails for a large reply. This waits for the client to read."""

    def handle(self):
        with self.connection.dup() as connection, connection.makefile("wb") as self.writer.writer:
            connection.settimeout(30)
            super().handle()


def _add_struct(client, server):
    """Redis gives scripts Lua's `struct` library, and fakeredis does not."""
    client.eval("return 1", 0)  # The first script starts the interpreter.
    lua = server._lua_runtime
    server._lua_expected_globals.add(b"struct")
    lua.globals()[b"struct"] = lua.table_from({b"unpack": _unpack})


def _unpack(format, data, position):
    assert format == b"<I4"
    return struct.unpack_from("<I", data, position - 1)[0]


def _bitfield(_, key, words):
    """SET and INCRBY of `u32 #N`. fakeredis's own BITFIELD copies the whole 4 MB string for each bit."""
    value, replies = bytearray(key.value or b""), []
    for operation, kind, slot, number in batches(words, 4):
        assert operation in (b"SET", b"INCRBY") and kind == b"u32"
        at = 4 * int(slot.removeprefix(b"#"))
        value += bytes(max(0, at + 4 - len(value)))
        [old] = struct.unpack_from(">I", value, at)
        new = (int(number) if operation == b"SET" else old + int(number)) % 2**32
        struct.pack_into(">I", value, at, new)
        replies.append(old if operation == b"SET" else new)
    key.update(bytes(value))
    return replies


class WatchedRedis(ExitStack):
    """A primary, its replicas and their Sentinels, with passwords and TLS."""

    PASSWORD, SENTINEL_PASSWORD = "store-secret", "sentinel+secret"

    def __init__(self, folder, certificates, replicas, sentinels):
        super().__init__()
        self._folder, self._certificates, self._counts = folder, certificates, (replicas, sentinels)

    def __enter__(self):
        replicas, sentinels = self._counts
        with ExitStack() as started:
            self.primary = started.enter_context(self._server())
            following = ("--replicaof", "127.0.0.1", str(self.primary.port))
            self.replicas = [started.enter_context(self._server(*following)) for _ in range(replicas)]
            eventually(lambda: all(each.client.info()["master_link_status"] == "up" for each in self.replicas))
            self.sentinels = [started.enter_context(self._sentinel(sentinels // 2 + 1)) for _ in range(sentinels)]
            for each in self.sentinels:
                eventually(lambda each=each: self._knows(each) == (replicas, sentinels - 1))
            self.push(started.pop_all())
        return self

    @property
    def url(self):
        hosts = ",".join(f"127.0.0.1:{each.port}" for each in self.sentinels)
        options = f"sentinel_password={self.SENTINEL_PASSWORD}&ssl_ca_certs={self._certificates.authority}"
        return f"rediss+sentinel://:{self.PASSWORD}@{hosts}/mail/1?{options}"

    def _server(self, *options):
        options += ("--masterauth", self.PASSWORD, "--repl-diskless-sync-delay", "0")
        return RedisServer(mkdtemp(dir=self._folder), *options, password=self.PASSWORD, certificates=self._certificates)

    def _sentinel(self, quorum):
        folder = Path(mkdtemp(dir=self._folder))
        (folder / "sentinel.conf").write_text(f"""
            sentinel monitor mail 127.0.0.1 {self.primary.port} {quorum}
            sentinel auth-pass mail {self.PASSWORD}
            sentinel down-after-milliseconds mail 2000
            sentinel failover-timeout mail 5000
        """)
        options = folder / "sentinel.conf", "--sentinel"
        return RedisServer(folder, *options, password=self.SENTINEL_PASSWORD, certificates=self._certificates)

    @staticmethod
    def _knows(sentinel):
        state = sentinel.client.sentinel_master("mail")
        return state["num-slaves"], state["num-other-sentinels"]
