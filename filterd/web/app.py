"""The dashboard as an ASGI application, and the checks that every request passes: session, role, origin and CSRF.

A FilterdError becomes a page that names its cause. Any other fault is logged without its text, which can quote mail.
"""

import logging
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route, Router

from filterd.auth.sessions import Sessions
from filterd.engine.engine import Engine
from filterd.errors import FilterdError, ForbiddenError, NotFoundError, StoreError, describe
from filterd.protocols.http.exchange import refusal
from filterd.protocols.http.requests import BadRequestError
from filterd.web.forms import check_origin, read_form
from filterd.web.rendering import assets, link, templates
from filterd.web.views import clusters, history, jobs, lessons, messages, overview, review, signing_in
from filterd.web.visit import COOKIE, Page, Visit

PAGES = [
    page for part in (signing_in, overview, review, history, messages, clusters, lessons, jobs) for page in part.PAGES
]
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
    "cross-origin-resource-policy": "same-origin",
}

log = logging.getLogger("filterd")


class Dashboard:
    def __init__(self, engine: Engine) -> None:
        templates()  # Compiled now, and not while mail waits.
        self._engine = engine
        self._sessions = Sessions(engine)
        pages = [
            Page("GET", "/static/{name}", _asset, None, public=True),
            *PAGES,
            *(Page(method, "/{rest:path}", _no_such_page, None, public=True) for method in ("GET", "POST")),
        ]
        routes = [Route(page.path, partial(self._answer, page), methods=[page.method]) for page in pages]
        self._router = Router(routes, redirect_slashes=False)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        await self._router(scope, receive, send)

    async def _answer(self, page: Page, request: Request) -> Response:
        visit = Visit(self._engine, request)
        try:
            response = await self._admit(page, visit)
        except (BadRequestError, ConnectionResetError):
            raise
        except FilterdError as error:
            is_outage = isinstance(error, StoreError)
            cause = str(error) if visit.session or not is_outage else "the store is away"  # Its address is private.
            response = await visit.show("error", refusal(error).status, cause=cause, is_outage=is_outage)
        except Exception as fault:
            log.error("a page failed with %s", describe(fault))
            response = await visit.show("error", 500, cause="a fault of filterd's own: see its log", is_outage=False)
        for name, value in HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    async def _admit(self, page: Page, visit: Visit) -> Response:
        request = visit.request
        if not page.public:
            visit.session = await self._sessions.find(request.cookies.get(COOKIE, ""))
            if not visit.session:
                return RedirectResponse(link("/sign-in", next=_way_back(request)), 303)
            if page.role:
                visit.caller.require(page.role)
        if request.method == "POST":
            check_origin(request)
            visit.form = await read_form(request, page.form_limit)
            if not page.public and not visit.signed_in.has_signed("csrf", visit.value("csrf")):
                raise ForbiddenError("this form is from another session: reload its page, and try again")
        return await page.view(visit)


def _way_back(request: Request) -> str:
    path, query = request.scope["path"], request.scope["query_string"].decode(errors="replace")
    return "" if request.method == "POST" or (path, query) == ("/", "") else f"{path}?{query}".removesuffix("?")


async def _asset(visit: Visit) -> Response:
    if not (asset := assets().get(visit.value("name"))):
        return await _no_such_page(visit)
    caching = "max-age=31536000, immutable" if visit.value("v") == asset.version else "no-cache"
    return Response(asset.content, media_type=asset.media_type, headers={"cache-control": caching})


async def _no_such_page(visit: Visit) -> Response:
    if "text/html" in visit.request.headers.get("accept", ""):
        raise NotFoundError("there is no such page")
    return JSONResponse({"error": "no such call or page"}, 404)  # A program has misspelt a call of the API.
