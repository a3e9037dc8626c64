"""The check behind /readyz: can this worker score and deliver? Once the counts are loaded, it ignores Redis."""

import asyncio
import os
from pathlib import Path

from filterd.addresses import MaildirHop, ServerHop
from filterd.engine import Engine
from filterd.protocols.relay.connection import HopConnection
from filterd.protocols.relay.delivery import DeliveryError
from filterd.protocols.tls import HopTls

PROBE_TIMEOUT = 2


class Readiness:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tls = {name: HopTls(name, door) for name, door in engine.config.open_relays().items()}
        self._failures_seen: dict[str, float] = {}

    async def why_not(self) -> str | None:
        """A next hop is probed only after a delivery found it down, so that health checks don't fill its log."""
        if not self._engine.can_score:
            return "the counts are not loaded: the store is away, or a refit is under way"
        for name, door in self._engine.config.open_relays().items():
            if isinstance(door.next_hop, MaildirHop) and not is_writable_folder(door.next_hop.path / "new"):
                return f"the next hop {door.next_hop} cannot be written"
            failures = self._engine.counters.total(("refusals", name, "next_hop_down"))
            if isinstance(door.next_hop, ServerHop) and failures > self._failures_seen.get(name, 0):
                if not await _is_up(door.next_hop, self._tls[name]):
                    return f"the next hop {door.next_hop} is down"
                self._failures_seen[name] = failures
        return None


def is_writable_folder(folder: Path) -> bool:
    """Whether we may write files in the folder, or create it if it is missing."""
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    return os.access(nearest, os.W_OK | os.X_OK, effective_ids=True) and nearest.is_dir()


async def _is_up(hop: ServerHop, tls: HopTls) -> bool:
    """Whether the next hop greets us, and speaks TLS if that is required."""
    try:
        connection = await asyncio.wait_for(HopConnection.open(hop, tls), PROBE_TIMEOUT)
    except (OSError, DeliveryError):
        return False
    connection.quit()
    return True
