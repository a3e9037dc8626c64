"""Past mail: the latest, or that of an id, a queue id, a sender or a recipient."""

from starlette.responses import Response

from filterd.admin.search import describe_all, search
from filterd.store.audits import awaiting_audit
from filterd.web.visit import Page, Visit

SHOWN = 50


async def history(visit: Visit) -> Response:
    engine, page = visit.engine, visit.whole_number("page", range(1, 100_001), 1)
    if visit.value("q"):
        found = await search(engine, SHOWN, visit.value("q"))
    else:
        await engine.recorder.flush()
        ids = await engine.history.latest_ids(SHOWN, (page - 1) * SHOWN)
        found = await describe_all(engine, await engine.history.find_all(ids))
    blind = await awaiting_audit(engine.store, visit.classifier, [each.id for each in found])
    return await visit.show("history", found=found, blind=blind, page=page, is_full=len(found) == SHOWN)


PAGES = [Page("GET", "/history", history, "read")]
