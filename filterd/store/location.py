"""Which store a configuration means: the one at `store.url`, or the embedded one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from filterd.addresses import without_password
from filterd.config.schema import Config
from filterd.store.connection import Store
from filterd.store.embedded import EmbeddedRedis


class Location(NamedTuple):
    """Where a store is. Its `name` is safe to show, since it holds no password."""

    url: str
    name: str
    embedded: EmbeddedRedis | None = None

    def connect(self) -> Store:
        return Store(self.url, self.name)


@contextmanager
def locate_store(config: Config) -> Iterator[Location]:
    """The embedded server runs for at least as long as the block."""
    if url := config.store.url.get_secret_value():
        yield Location(url, without_password(url))
    else:
        with EmbeddedRedis(config.data_dir) as embedded:
            yield Location(embedded.url, f"embedded, in {config.data_dir}", embedded)
