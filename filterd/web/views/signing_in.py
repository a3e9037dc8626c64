"""Signing in with a token, and out again."""

import re

from starlette.responses import RedirectResponse, Response

from filterd.auth.sessions import LIFETIME, Sessions
from filterd.web.visit import COOKIE, Page, Visit

_OWN_PAGE = re.compile(r"/(?:[a-z][a-z0-9/-]*)?(?:\?[\w=&%+.~*-]*)?", re.ASCII)


async def ask(visit: Visit) -> Response:
    return await visit.show("sign_in", was_refused=False)


async def sign_in(visit: Visit) -> Response:
    cookie = await Sessions(visit.engine).open(visit.value("token").encode())
    if not cookie:
        visit.engine.counters.add(("refusals", "http", "not_allowed"))
        return await visit.show("sign_in", 403, was_refused=True)
    wanted, request = visit.value("next"), visit.request
    response = RedirectResponse(wanted if _OWN_PAGE.fullmatch(wanted) else "/", 303)
    # Behind a proxy that ends TLS, only the browser knows that the page came by HTTPS.
    is_secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    response.set_cookie(COOKIE, cookie, LIFETIME, secure=is_secure, httponly=True, samesite="lax")
    return response


async def sign_out(visit: Visit) -> Response:
    await Sessions(visit.engine).close(visit.request.cookies[COOKIE])
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response


PAGES = [
    Page("GET", "/sign-in", ask, None, public=True),
    Page("POST", "/sign-in", sign_in, None, public=True),
    Page("POST", "/sign-out", sign_out, None),
]
