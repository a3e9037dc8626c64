"""Makes a worker's doors. A setting that cannot be used, such as a bad certificate, raises a FilterdError."""

from functools import partial

from filterd.config.doors import RelayConfig
from filterd.daemon.readiness import Readiness
from filterd.engine.engine import Engine
from filterd.protocols.door import Door
from filterd.protocols.http import asgi
from filterd.protocols.http.api import Api
from filterd.protocols.http.door import HttpDoor
from filterd.protocols.pipeline import pass_through
from filterd.protocols.smtp.door import MailDoor
from filterd.web.app import Dashboard


def make_door(name: str, engine: Engine) -> Door:
    door = engine.config.open_doors()[name]
    if isinstance(door, RelayConfig):
        return _mail_door(name, door, engine)
    if name == "milter":
        from filterd.protocols.milter.door import MilterDoor

        return MilterDoor(engine)
    if name == "spamd":
        from filterd.protocols.spamd.door import SpamdDoor

        return SpamdDoor(engine)
    api = Api(engine, Readiness(engine).why_not, partial(asgi.ask, Dashboard(engine)))
    return HttpDoor(api, engine.config.http, partial(engine.counters.refuse, name))


def _mail_door(name: str, door: RelayConfig, engine: Engine) -> MailDoor:
    return MailDoor(
        name,
        door,
        max_message_size=engine.config.max_message_size,
        filter_message=partial(pass_through, engine, name),
        count_refusal=partial(engine.counters.refuse, name),
    )
