"""Which store a configuration means: the one at `store.url`, or the embedded one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from filterd.addresses import without_password
from filterd.config.schema import Config
from filterd.store.embedded import EmbeddedRedis

if TYPE_CHECKING:
    from filterd.store.connection import Store


class Location(NamedTuple):
    url: str
    name: str
    embedded: EmbeddedRedis | None = None

    def connect(self) -> "Store":
        from filterd.store.connection import Store  # Not before the server has been started.

        return Store(self.url, self.name)


@contextmanager
def locate_store(config: Config, meanwhile: Callable[[], object] = bool) -> Iterator[Location]:
    """The embedded server runs for at least as long as the block. `meanwhile` is called while it loads its data."""
    if url := config.store.url.get_secret_value():
        yield Location(url, without_password(url))
    else:
        with EmbeddedRedis(config.data_dir, meanwhile) as embedded:
            yield Location(embedded.url, f"embedded, in {config.data_dir}", embedded)
