"""Whether the store can be reached and read, and whether it holds the lessons that each classifier needs."""

import asyncio
import stat
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack
from pathlib import Path

from filterd.config.schema import Config
from filterd.config.values import HAM, SPAM
from filterd.doctor.findings import Finding, failure, ok, warning
from filterd.doctor.redis_server import check_access, check_server
from filterd.engine.engine import Engine
from filterd.engine.quality.status import ClassifierStatus, read_status
from filterd.errors import FilterdError, StoreError, StoreFormatError
from filterd.store.connection import FORMAT
from filterd.store.inspection import inspect_server, needs_credential
from filterd.store.location import Location, locate_store

MOST_SPAM_TO_A_HAM = 5


def check_store(config: Config) -> list[Finding]:
    try:
        with ExitStack() as stack:
            return asyncio.run(_collect(config, _locate(config, stack)))
    except FilterdError as error:
        cure = "start Redis, or correct store.url" if config.store.url else "see to redis-server and data_dir"
        return [failure("store", str(error), cure)]


def _locate(config: Config, stack: ExitStack) -> Location:
    """A first store is only rehearsed: a data_dir that root made here would shut the service out."""
    if config.store.url or _exists(config.data_dir):
        return stack.enter_context(locate_store(config))
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="filterd-")))
    rehearsal = stack.enter_context(locate_store(config.model_copy(update={"data_dir": scratch})))
    return rehearsal._replace(name=f"a trial of the one that will be made in {config.data_dir}")


def _exists(folder: Path) -> bool:
    try:
        return folder.exists()
    except OSError as error:
        raise StoreError(f"cannot use the data_dir {folder}: {error.strerror}") from None


async def _collect(config: Config, location: Location) -> list[Finding]:
    engine = Engine(config, location.connect())
    try:
        server = await inspect_server(engine.store)
        return [
            ok("store", f"{location.name} answers"),
            *check_server(server),
            check_access(location.url, server.settings, await needs_credential(location.url)),
            *(_embedded_folder(config.data_dir / "redis") if location.embedded else ()),
            *[finding async for finding in _contents(engine)],
        ]
    finally:
        await engine.store.close()


def _embedded_folder(folder: Path) -> Iterator[Finding]:
    if folder.exists() and folder.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        yield failure("store files", f"{folder} holds mail text, and is open to other users", f"chmod 700 {folder}")


async def _contents(engine: Engine) -> AsyncIterator[Finding]:
    try:
        status = await read_status(engine)
    except StoreFormatError as error:
        found, _, cure = str(error).rpartition(": ")
        yield failure("store format", found, cure)
        return
    except StoreError as error:
        yield failure("store format", str(error), "let filterd read, write and run scripts on the keys filterd:*")
        return
    yield ok("store format", f"{FORMAT}, which this release reads")
    if status.frozen:
        yield warning("learning", f"frozen by {status.frozen.author}", "run `filterd unfreeze`")
    for name, classifier in status.classifiers.items():
        for finding in _lessons(name, classifier):
            yield finding
        if classifier.gibbs and (reporting := classifier.gibbs.reporting()):
            yield ok(f"{name} reports", reporting)


def _lessons(name: str, classifier: ClassifierStatus) -> Iterator[Finding]:
    check, lessons = f"{name} lessons", classifier.lessons
    for advice in classifier.advice:
        found, _, cure = advice.partition(": ")
        yield warning(check, found, cure)
    if classifier.advice:
        return
    fewest, *_, most = sorted(lessons, key=lessons.__getitem__)
    found = f"from {lessons[fewest]} of {fewest} to {lessons[most]} of {most}"
    if name == SPAM and not classifier.pool_in_use and lessons[SPAM] > MOST_SPAM_TO_A_HAM * lessons[HAM]:
        yield warning(check, f"{found}, which is little ham to go by", "teach a Sent folder or an inbox as ham")
    else:
        yield ok(check, found)
