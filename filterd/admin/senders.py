"""A person's allowed and blocked senders: those that their moves have made so, and those that an admin has listed."""

import logging
import re
import time
from collections.abc import Iterator
from typing import Literal

import msgspec

from filterd.config.canonical import mailbox
from filterd.config.conditions import address_or_domain
from filterd.engine import MAX_LISTED, Engine, EntryMaker, for_its_message_alone
from filterd.errors import InvalidInputError, NotFoundError
from filterd.model.personal import Kind, Traits, pack_rows, preference
from filterd.names import known_name
from filterd.store.people import PersonalEntry

ACTIONS = {"allow": "allowed", "block": "blocked", "unlist": "removed"}

log = logging.getLogger("filterd")


class Sender(msgspec.Struct, frozen=True):
    """An address, a domain or a mailing list's id. A block with `spares_proven` holds for unproven mail alone."""

    sender: str
    state: Literal["allowed", "blocked"]
    source: Literal["admin", "report", "list"]
    spares_proven: bool
    author: str
    time: float


class Senders(msgspec.Struct, frozen=True):
    """The latest first. `correspondents` are only counted, since their addresses are not stored."""

    person: str
    senders: list[Sender]
    correspondents: int


async def list_senders(engine: Engine, person: str) -> Senders:
    maker, entries = await engine.people.entries(_person(person))
    correspondents = {each.row.sender for each in entries if each.row.kind == Kind.CORRESPONDENT}
    senders = sorted(_senders(maker, entries), key=lambda each: -each.time)
    return Senders(engine.people.person(person), senders, len(correspondents))


async def change_sender(engine: Engine, action: str, person: str, typed: str, author: str) -> str:
    """One of ACTIONS. The log names neither party, since the sender may come from mail."""
    if known_name(action, ACTIONS, "action") == "unlist":
        sender = await remove_sender(engine, person, typed)
    else:
        sender = await add_sender(engine, person, typed, action == "block", author)
    log.info("sender=%s author=%r", ACTIONS[action], author)
    return sender


async def add_sender(engine: Engine, person: str, typed: str, is_blocked: bool, author: str) -> str:
    """Returns the sender as it is stored. Allowing holds only for mail that proves its sender."""
    sender, now = _sender(typed), time.time()
    if not is_blocked and not engine.config.authserv_id.strip():
        raise InvalidInputError(
            "an allowed sender needs proof: set authserv_id to your server's name in Authentication-Results"
        )

    def add(maker: EntryMaker, entries: list[PersonalEntry]) -> list[PersonalEntry]:
        if sum(each.row.kind == Kind.LISTED for each in entries) >= MAX_LISTED:
            raise InvalidInputError(f"a person has at most {MAX_LISTED:,} listed senders: remove some, or write a rule")
        return [*_without(sender, maker, entries), maker.listed(sender, is_blocked, author, now)]

    await _drop(engine, person, sender)
    await engine.people.change({await engine.people.home(person): add})
    return sender


async def remove_sender(engine: Engine, person: str, typed: str) -> str:
    """Also a mailing list or a correspondent. The person's reports still decide the very messages that they were on."""
    maker, entries = await engine.people.entries(_person(person))
    is_list = any(each.list_id == typed.strip().lower() != "" for each in entries)
    sender = typed.strip().lower() if is_list else _sender(typed)
    if _without(sender, maker, entries) == entries:
        raise NotFoundError(f"the filter of {engine.people.person(person)!r} has nothing on {sender!r}")
    await _drop(engine, person, sender)
    return sender


async def _drop(engine: Engine, person: str, sender: str) -> None:
    names = engine.people.names(_person(person))
    await engine.people.change(dict.fromkeys(names, lambda maker, entries: _without(sender, maker, entries)))


def _without(sender: str, maker: EntryMaker, entries: list[PersonalEntry]) -> list[PersonalEntry]:
    digest, kept = maker.digest(sender), []
    for each in entries:
        if digest not in (each.row.sender, each.row.list):
            kept.append(each)
        elif each.id:
            kept.append(for_its_message_alone(each))
    return kept


def _senders(maker: EntryMaker, entries: list[PersonalEntry]) -> Iterator[Sender]:
    """Asks the filter itself, so that the list cannot disagree with the verdicts."""
    words = [each for each in entries if each.row.kind in (Kind.REPORT, Kind.LISTED)]
    rows = pack_rows(each.row for each in words)
    for name, latest in {each.sender: each for each in words if each.sender}.items():
        proven, unproven = (preference(rows, Traits(maker.senders(name), ask)) for ask in (lambda: True, lambda: False))
        source: Literal["admin", "report"] = "admin" if latest.row.kind == Kind.LISTED else "report"
        if found := proven or unproven:
            yield Sender(
                name, "blocked" if found.is_spam else "allowed", source, not proven, latest.author, latest.time
            )
    for name, latest in {each.list_id: each for each in words if each.list_id}.items():
        if preference(rows, Traits((), lambda: False, list=maker.digest(name))):
            yield Sender(name, "blocked", "list", False, latest.author, latest.time)


def _person(typed: str) -> str:
    if not re.fullmatch(r"[^\s,]{1,254}", typed.strip()) or not typed.isprintable():
        raise InvalidInputError("give the person's address or login, such as reader@example.org")
    return typed


def _sender(typed: str) -> str:
    try:
        return address_or_domain(mailbox(typed.rpartition("<")[2]))
    except ValueError as error:
        raise InvalidInputError(f"{typed[:80]!r} {error}") from None
