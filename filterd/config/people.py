"""Who is who: the recipients and logins that are one person. An alias file that cannot be read raises ValueError."""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from filterd.config.canonical import domain_name, mailbox
from filterd.config.values import LocalPath, Section, items

MAX_ALIAS_HOPS = 10


def _domain(typed: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", domain := domain_name(typed.strip().removeprefix("@"))):
        raise ValueError(f"{typed!r} is not a domain, such as example.org")
    return domain


class PeopleConfig(Section):
    domains: Annotated[tuple[Annotated[str, AfterValidator(_domain)], ...], BeforeValidator(items)] = ()
    aliases: dict[str, str] = Field(default_factory=dict)
    alias_files: Annotated[tuple[LocalPath, ...], BeforeValidator(items)] = ()

    def person(self, name: str) -> str:
        """The one name of whoever has this address or login.

        >>> people = PeopleConfig(domains=["example.org", "example.net"], aliases={"sales": "desk"})
        >>> {people.person(name) for name in ("Desk", "desk+eu@example.net", "SALES@example.org")}
        {'desk@example.org'}
        """
        person = self._qualified(name)
        for _ in range(MAX_ALIAS_HOPS):
            target = self._targets.get(person) or self._targets.get(self._login(person))
            if not target or target == person:
                break
            person = target
        return person

    def names(self, name: str) -> list[str]:
        """This person's names but their other aliases. An address that is given comes first, and the login last."""
        person = self.person(name)
        login = self._login(person)
        in_each_domain = [f"{login}@{domain}" for domain in self.domains if login != person]
        return [*dict.fromkeys(each for each in (mailbox(name), *in_each_domain, person) if each != login), login]

    def _qualified(self, name: str) -> str:
        local_part, _, domain = (name := mailbox(name)).partition("@")
        return f"{local_part}@{self.domains[0]}" if self.domains and domain in ("", *self.domains) else name

    def _login(self, person: str) -> str:
        """Without `domains`, a login that has no domain stands for that name in every domain."""
        local_part, _, domain = person.partition("@")
        return local_part if not self.domains or domain in self.domains else person

    @cached_property
    def _targets(self) -> dict[str, str]:
        pairs = [*(pair for file in self.alias_files for pair in _read_aliases(file)), *self.aliases.items()]
        return {self._qualified(alias): self._qualified(target) for alias, target in pairs}

    @model_validator(mode="after")
    def _files_can_be_read(self) -> Self:
        _ = self._targets
        return self


def _read_aliases(file: Path) -> Iterator[tuple[str, str]]:
    """As in aliases(5) or Postfix's virtual(5). An alias for several people, a file or a program is no person."""
    try:
        text = file.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise ValueError(f"cannot read the alias file {file}: {error.strerror}") from None
    # A line that starts with white space continues the one before it.
    for line in re.split(r"\n(?![ \t])", re.sub(r"(?m)^[ \t]*(#.*)?\n", "", f"{text}\n")):
        names = re.findall(r"[^\s,:]+", line)
        if len(names) == 2 and not re.search(r"[|/]|(^|\s)@", line):
            yield names[0], names[1].removeprefix("\\")
