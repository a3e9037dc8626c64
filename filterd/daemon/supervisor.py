"""Runs a crew and the embedded Redis, replaces whatever dies, reloads on SIGHUP, and stops all in order.

What is wrong at the start, such as a port in use, raises a FilterdError; at a reload it is logged, and the old
configuration runs on. A store that is away does not stop the start, since mail can be delivered without it.
"""

import asyncio
import logging
import multiprocessing.connection
import signal
import time
from collections.abc import Callable, Container
from contextlib import suppress

from filterd.addresses import Address
from filterd.auth.tokens import admin_token
from filterd.config.schema import Config
from filterd.daemon import systemd
from filterd.daemon.children import Inheritance
from filterd.daemon.doors import make_door
from filterd.daemon.listeners import bind_all
from filterd.daemon.workers import RESTART_GAP, Workers
from filterd.engine.counters import Counters
from filterd.engine.engine import Engine
from filterd.errors import FilterdError, InvalidInputError, StoreError, StoreFormatError, describe
from filterd.store.location import Location, locate_store

TICK = 0.25

log = logging.getLogger("filterd")


def serve(load_config: Callable[[], Config]) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    config = load_config()
    listeners, token = bind_all(config), admin_token(config)
    with locate_store(config) as store:
        try:
            asyncio.run(_rehearse(config, store))
        except StoreFormatError:
            raise
        except StoreError:
            pass  # Each worker says so, and says when it is back.
        _announce(config, store)
        _Supervisor(load_config).run(Inheritance(config, store, listeners, Counters(config, config.workers), token))
    log.info("stopped")


async def _rehearse(config: Config, location: Location) -> None:
    """Meets here, where it can be said in one line, whatever would stop each worker."""
    engine = Engine(config, location.connect())
    try:
        for name in config.open_doors():
            make_door(name, engine)
        for replica in engine.replicas.values():
            await replica.head()
    finally:
        await engine.store.close()


def _announce(config: Config, store: Location) -> None:
    log.info("starting on the store (%s)", store.name)
    relays = config.open_relays()
    for name, door in config.open_doors().items():
        log.info("%s on %s%s", name, door.listen, f" hands mail to {relays[name].next_hop}" if name in relays else "")
    if not relays:
        log.info("no mail is accepted by SMTP or LMTP, since no next_hop is set")


class _Supervisor:
    _crew: Workers

    def __init__(self, load_config: Callable[[], Config]) -> None:
        self._load_config = load_config
        self._signals: set[int] = set()
        self._leaving: list[Workers] = []
        self._redis_checked = time.monotonic()
        self._is_announced = False

    def run(self, inherited: Inheritance) -> None:
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            signal.signal(number, lambda received, _: self._signals.add(received))
        self._crew = Workers(inherited)
        try:
            while not self._signals - {signal.SIGHUP}:
                if signal.SIGHUP in self._signals:
                    self._signals.remove(signal.SIGHUP)
                    self._reload()
                self._crew.replace_dead()
                self._replace_dead_redis()
                self._announce_when_serving()
                self._wait(self._crew.sentinels())
        finally:
            self._stop()

    def _wait(self, sentinels: list[int]) -> None:
        multiprocessing.connection.wait([*sentinels, *(s for crew in self._leaving for s in crew.sentinels())], TICK)
        self._leaving = [crew for crew in self._leaving if not crew.has_left()]

    def _announce_when_serving(self) -> None:
        counters = self._crew.inherited.counters
        if not self._is_announced and counters.total("serving") == counters.workers:
            self._is_announced = True
            log.info("ready")
            systemd.notify("READY=1")

    def _reload(self) -> None:
        old = self._crew.inherited
        systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            config = self._load_config()
            if (config.data_dir, config.store.url) != (old.config.data_dir, old.config.store.url):
                raise InvalidInputError("data_dir and store.url change only with a restart")
            asyncio.run(_rehearse(config, old.store))  # New workers could not score without the store.
            token, listeners = admin_token(config), bind_all(config, old.listeners)
        except Exception as fault:
            error = fault if isinstance(fault, FilterdError) else describe(fault)
            log.error("not reloaded, so the old configuration runs on: %s", error)
            systemd.notify("READY=1", f"STATUS=not reloaded: {error}")
            return
        log.info("reloading")
        systemd.notify("STATUS=")
        self._dismiss(keep=listeners)
        _announce(config, old.store)
        counters = Counters(config, config.workers)
        counters.carry_over(old.counters)
        self._crew, self._is_announced = Workers(Inheritance(config, old.store, listeners, counters, token)), False

    def _replace_dead_redis(self) -> None:
        embedded = self._crew.inherited.store.embedded
        if embedded and time.monotonic() - self._redis_checked > RESTART_GAP:
            self._redis_checked = time.monotonic()
            with suppress(StoreError, OSError):  # The workers have logged that the store is away.
                last_words = embedded.last_words()
                if embedded.start():
                    log.error("the embedded Redis ended, and is replaced; its log ended with: %s", last_words)
                    self._crew.inherited.counters.add("restarts")

    def _dismiss(self, keep: Container[Address] = ()) -> None:
        for address, listener in self._crew.inherited.listeners.items():
            if address not in keep:
                listener.close()
        self._crew.dismiss()
        self._leaving.append(self._crew)

    def _stop(self) -> None:
        log.info("draining")
        systemd.notify("STOPPING=1")
        self._dismiss()
        while self._leaving:
            self._wait([])
