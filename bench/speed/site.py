"""A filterd that has been taught, with every door open and a next hop that discards mail."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil

from bench.cost import Call
from bench.harness.client import Client
from bench.harness.daemon import Filterd, run_filterd
from bench.harness.mail_clients import RECIPIENT, LmtpClient, MilterClient, SmtpClient, SpamdClient
from bench.harness.options import FILTERD
from bench.harness.rspamd import Rspamd
from bench.harness.servers import Server
from bench.harness.smtp_peers import run_smtp_peer
from bench.speed.inputs import Inputs
from tests.support.site import free_port

# Each protocol's client, and what that asks for.
PROTOCOLS = {
    "SMTP": (SmtpClient, RECIPIENT),
    "LMTP": (LmtpClient, RECIPIENT),
    "milter": (MilterClient, RECIPIENT),
    "spamd": (SpamdClient, "CHECK"),
    "HTTP": (Client, "/checkv2"),
}


class Door:
    """One client's way into a server. It can stand for a server in `bench.cost`."""

    def __init__(self, name: str, server: Filterd | Rspamd | Server, protocol: str, port: int) -> None:
        self.name, self.server, self.protocol, self.port = name, server, protocol, port
        connect, path = PROTOCOLS[protocol]
        self.client, self.call = connect(port), Call(name, path)
        self.processes: Callable[[], list[psutil.Process]] = server.processes

    def again(self) -> "Door":
        """With a client of its own."""
        return Door(self.name, self.server, self.protocol, self.port)

    def send(self, raw: bytes) -> None:
        self.client.post(self.call.path, raw)

    def settle(self) -> None:
        self.client.close()
        self.server.settle()


class OpenSite(NamedTuple):
    filterd: Filterd
    doors: dict[str, Door]
    sink: Server


@contextmanager
def run_site(inputs: Inputs) -> Iterator[OpenSite]:
    with run_smtp_peer() as sink:
        ports = {protocol: free_port() for protocol in PROTOCOLS}
        settings = {protocol.lower(): {"listen": f"127.0.0.1:{port}"} for protocol, port in ports.items()}
        del settings["http"]
        for door in "smtp", "lmtp":
            settings[door]["next_hop"] = f"smtp://127.0.0.1:{sink.port}"
        with run_filterd(**settings, gibbs={"settle_time": 0}) as filterd:
            filterd.learn_in_bulk(inputs.lessons)
            ports["HTTP"] = filterd.site.http_port
            yield OpenSite(filterd, {name: Door(FILTERD, filterd, name, port) for name, port in ports.items()}, sink)
            if "unscored" in filterd.site.log.read_text():
                raise RuntimeError("filterd left a message unscored, so the figures above do not hold")
