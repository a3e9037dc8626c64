"""The workers and the trainer that run one configuration. A reload starts a new crew while the old one drains."""

import logging
import multiprocessing
import os
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.process import BaseProcess

from filterd.daemon.children import DRAIN_TIMEOUT, Inheritance, run_trainer, run_worker

RESTART_GAP = 1  # What dies at once must not be restarted in a tight loop.
STOP_TIMEOUT = DRAIN_TIMEOUT + 10

log = logging.getLogger("filterd")


class _Child:
    def __init__(self, name: str, job: Callable[[], None]) -> None:
        self.name = name
        self._job = job
        self.start()

    def start(self) -> None:
        # Forked children share the supervisor's imported modules, and a replacement serves within milliseconds.
        self.process: BaseProcess = multiprocessing.get_context("fork").Process(target=self._job, name=self.name)
        self.process.start()
        self.started = time.monotonic()
        log.info("%s has pid %d", self.name, self.process.pid)


class Workers:
    def __init__(self, inherited: Inheritance) -> None:
        self.inherited = inherited
        self._lifeline = lifeline = os.pipe()
        self._children = [
            *(
                _Child(f"worker {n}", partial(run_worker, inherited, lifeline, n))
                for n in range(inherited.config.workers)
            ),
            _Child("the trainer", partial(run_trainer, inherited, lifeline)),
        ]

    def sentinels(self) -> list[int]:
        """One for each living child, which becomes readable when it ends."""
        return [child.process.sentinel for child in self._children if child.process.is_alive()]

    def replace_dead(self) -> None:
        for child in self._children:
            if not child.process.is_alive() and time.monotonic() - child.started > RESTART_GAP:
                log.error("%s ended with status %s, and is replaced", child.name, child.process.exitcode)
                self.inherited.counters.add("restarts")
                child.process.close()
                child.start()

    def dismiss(self) -> None:
        self._deadline = time.monotonic() + STOP_TIMEOUT
        for end in self._lifeline:
            os.close(end)

    def has_left(self) -> bool:
        """After `dismiss`. Kills those that are past their time."""
        if time.monotonic() > self._deadline:
            for child in self._children:
                child.process.kill()
        return not self.sentinels()
