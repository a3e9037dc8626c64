"""How long a message waits at half of full load, alone and while filterd has something heavy to do."""

import gc
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from functools import cache, partial
from itertools import count
from multiprocessing import get_context
from queue import LifoQueue

import numpy as np

from bench.harness.mail_clients import with_crlf
from bench.harness.tables import Row, print_table, target
from bench.speed.inputs import Inputs, large_mail, on_the_wire, repeated
from bench.speed.relay import at_full_load
from bench.speed.site import PROTOCOLS, Door, run_site

CONNECTIONS = 64
PAUSE = 0.3
MAX_RATIO = 10

Disturbance = Callable[[], object]


def waits(door: Door, messages: Sequence[bytes], rate: float, stop: threading.Event) -> list[tuple[float, float]]:
    """When each message was due, and how long after that it was answered. Arrivals never wait for an answer."""
    idle: LifoQueue[Door] = LifoQueue()
    for _ in range(CONNECTIONS):
        idle.put(door.again())

    def send(number: int, due: float) -> tuple[float, float]:
        own = idle.get()
        try:
            own.send(b"%b%d\r\n" % (messages[number % len(messages)], number))
        finally:
            idle.put(own)
        return due, time.monotonic() - due

    gaps, due, sent = random.Random(0), time.monotonic(), []
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        for number in count():
            due += gaps.expovariate(rate)
            if stop.wait(max(0, due - time.monotonic())):
                break
            sent.append(pool.submit(send, number, due))
    while not idle.empty():
        idle.get().client.close()
    return [each.result() for each in sent]


def waits_during(
    disturb: Disturbance, door: Door, messages: Sequence[bytes], rate: float, seconds: float
) -> list[float]:
    """Of the messages that were due while it ran. It is repeated until it has run for `seconds`."""
    stop, spells = threading.Event(), []
    gc.disable()  # A collection stops all of these clients at once, and the pause would count as the server's.
    with ThreadPoolExecutor(1) as pool:
        traffic = pool.submit(waits, door, messages, rate, stop)
        try:
            while sum(end - start for start, end in spells) < seconds:
                time.sleep(PAUSE)
                start = time.monotonic()
                disturb()
                spells.append((start, time.monotonic()))
        finally:
            stop.set()
            gc.enable()
    door.settle()
    return [wait for due, wait in traffic.result() if any(start <= due < end for start, end in spells)]


def send_large(protocol: str, port: int) -> None:
    connect, path = PROTOCOLS[protocol]
    with closing(connect(port)) as client:
        client.post(path, _large())


@cache
def _large() -> bytes:
    return with_crlf(large_mail().raw)


def rows(door: Door, inputs: Inputs, elsewhere: ProcessPoolExecutor) -> Iterator[Row]:
    seconds, site = inputs.usual / 500, door.server.site

    def large() -> None:
        elsewhere.submit(send_large, door.protocol, door.port).result()

    disturbances = {
        "nothing": partial(time.sleep, seconds),
        "a 25 MB message": large,
        "a refit": partial(site.output, "refit"),
        "a Gibbs pass": partial(site.output, "gibbs"),
    }
    large()
    rate = at_full_load(door, on_the_wire(repeated(inputs.modern, inputs.usual)))[0] / 2
    medians = []
    for name, disturb in disturbances.items():
        measured = waits_during(disturb, door, on_the_wire(inputs.modern), rate, seconds)
        middle, tail = 1e3 * np.percentile(measured, [50, 99])
        medians.append(middle)
        keeps_up = middle < MAX_RATIO * medians[0]  # A queue that only grows has a small ratio too.
        yield {
            "Door": f"{door.protocol}, {rate:.0f} a second",
            "During": name,
            "Messages": f"{len(measured):,}",
            "Median, ms": f"{middle:.1f}",
            "99th percentile, ms": f"{tail:.1f}",
            "Ratio": f"{tail / middle:.1f}",
            **target(f"< {MAX_RATIO}, and keeps up", tail < MAX_RATIO * middle and keeps_up),
        }


def report(inputs: Inputs) -> None:
    table = []
    # Copying the large message would hold up this process's other clients.
    with ProcessPoolExecutor(1, get_context("spawn")) as elsewhere:
        for protocol in "SMTP", "HTTP":
            with run_site(inputs) as site:
                table += rows(site.doors[protocol], inputs, elsewhere)
    print_table(table)
