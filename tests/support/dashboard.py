"""The dashboard's application on a store, and visitors who use its own forms."""

from contextlib import AsyncExitStack, asynccontextmanager

import httpx
from selectolax.lexbor import LexborHTMLParser

from filterd.admin.jobs import carry_out
from filterd.auth.tokens import TokenRegistry
from filterd.mail.message import Envelope
from filterd.trainer.jobs import run_waiting_jobs
from filterd.web.app import Dashboard
from tests.support.engines import open_engine

ORIGIN = "http://localhost"
HOSTILE = (
    'From: "<img src=/leak onerror=alert(1)>" <a@example.org>\r\n'
    "To: reader@example.org\r\n"
    "Subject: </title><script>alert(1)</script> {{ 7*7 }} invoice\u202efdp.exe \x1b[31m\r\n"
    "\r\n"
    '<a href="javascript:alert(1)">prize</a> <style>*{display:none}</style> "><iframe src=/leak></iframe> '
    f'<meta http-equiv="refresh" content="0;/leak"> http://links.example.org/leak {"w" * 600} z{chr(0x301) * 400}\r\n'
).encode()


@asynccontextmanager
async def open_dashboard(url, **settings):
    async with open_engine(url, **settings) as engine, AsyncExitStack() as clients:
        served = Served(engine, clients)
        await served.tokens.sync()
        yield served


class Served:
    def __init__(self, engine, clients):
        self.engine = engine
        self.tokens = TokenRegistry(engine.store)
        self.app = Dashboard(engine, self.tokens)
        self._clients = clients

    async def stranger(self, origin=ORIGIN):
        client = httpx.AsyncClient(transport=httpx.ASGITransport(self.app), base_url=origin, trust_env=False)
        client.headers["accept"] = "text/html"
        return await self._clients.enter_async_context(client)

    async def token(self, role, name=None):
        _, token = await self.tokens.add(name or f"the-{role}", role)
        await self.tokens.sync()
        return token

    async def visitor(self, role, name=None):
        client = await self.stranger()
        assert (await client.post("/sign-in", data={"token": await self.token(role, name)})).status_code == 303
        return Visitor(self.engine, client)

    async def arrive(self, *raws):
        ids = [
            (await self.engine.scan(raw, Envelope("sender@example.org", ("reader@example.org",)))).id for raw in raws
        ]
        await self.engine.recorder.flush()
        return ids

    async def labels(self, name="spam"):
        return {id: lesson.label for id, lesson in (await self.engine.teacher(name).ledger.lessons()).items()}


class Page:
    def __init__(self, reply):
        self.status, self.html, self.url = reply.status_code, reply.text, reply.url
        self.tree = LexborHTMLParser(reply.text)
        self.text = self.texts("main")[0]

    def texts(self, selector):
        return [" ".join(node.text().split()) for node in self.tree.css(selector)]

    def fields(self, action):
        form = self.tree.css_first(f'form[action="{action}"]')
        return {node.attributes["name"]: node.attributes["value"] or "" for node in form.css("input[type=hidden]")}


class Visitor:
    def __init__(self, engine, client):
        self._engine = engine
        self.client = client

    async def get(self, path):
        return Page(await self.client.get(path, follow_redirects=True))

    async def overview(self, query=""):
        await self._engine.overview.publish()
        return await self.get(f"/?{query}")

    async def submit(self, page, action, /, file=b"", **typed):
        is_multipart = page.tree.css_first(f'form[action="{action}"][enctype]')
        files = {"file": ("message.eml", file)} if is_multipart else None
        data = page.fields(action) | typed
        return Page(await self.client.post(action, data=data, files=files, follow_redirects=True))

    async def finish(self, page):
        """Does the trainer's part, and reloads."""
        await run_waiting_jobs(self._engine, carry_out)
        return await self.get(page.url)

    async def check(self, raw):
        return await self.submit(await self.get("/check"), "/check", raw)
