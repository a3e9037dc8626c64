"""What a view is given: who is asking and what for. And how a page names the role that it needs."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from filterd.auth.sessions import Session
from filterd.auth.tokens import Caller
from filterd.config.values import SPAM
from filterd.engine.engine import Engine
from filterd.errors import InvalidInputError
from filterd.store.credentials import Role
from filterd.web.forms import SMALL_FORM
from filterd.web.rendering import link, render

COOKIE = "filterd_session"


@dataclass
class Visit:
    engine: Engine
    request: Request
    session: Session | None = None
    form: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def signed_in(self) -> Session:
        assert self.session
        return self.session

    @property
    def caller(self) -> Caller:
        return self.signed_in.caller

    @property
    def classifier(self) -> str:
        return self.engine.name(self.value("classifier") or SPAM)

    @property
    def labels(self) -> tuple[str, ...]:
        return self.engine.replicas[self.classifier].config.labels

    def value(self, name: str) -> str:
        """From the path, or else from the form of a POST or the query of a GET. Empty if it is not given."""
        if name in self.request.path_params:
            return str(self.request.path_params[name])
        if self.request.method == "POST":
            return self.form.get(name, b"").decode(errors="replace").strip()
        return self.request.query_params.get(name, "").strip()

    def whole_number(self, name: str, allowed: range, default: int) -> int:
        typed = self.value(name) or str(default)
        if not re.fullmatch("[0-9]{1,9}", typed) or int(typed) not in allowed:
            raise InvalidInputError(f"{name} must be a whole number from {allowed[0]} to {allowed[-1]}")
        return int(typed)

    def link(self, path: str, **query: object) -> str:
        """A link that keeps the classifier."""
        typed = self.value("classifier").lower()
        return link(path, classifier=typed != SPAM and typed in self.engine.replicas and typed, **query)

    def go_to(self, path: str, **query: object) -> Response:
        return RedirectResponse(self.link(path, **query), 303)

    async def show(self, template: str, status_code: int = 200, /, **values: object) -> Response:
        return await render(template, status_code, visit=self, **values)


class Page(NamedTuple):
    """`role` None admits any token. `form_limit` is the most bytes of a multipart form."""

    method: str
    path: str
    view: Callable[[Visit], Awaitable[Response]]
    role: Role | None
    public: bool = False
    form_limit: int = SMALL_FORM
