"""Lists recent mail, or searches it by id, queue id, sender or recipient."""

from starlette.responses import Response

from filterd.admin.search import describe_all, search
from filterd.store.audits import awaiting_audit
from filterd.web.request import Page, PageRequest

SHOWN = 50


async def history(request: PageRequest) -> Response:
    engine, page = request.engine, request.whole_number("page", range(1, 100_001), 1)
    if request.value("q"):
        found = await search(engine, SHOWN, request.value("q"))
    else:
        await engine.recorder.flush()
        ids = await engine.history.latest_ids(SHOWN, (page - 1) * SHOWN)
        found = await describe_all(engine, await engine.history.find_all(ids))
    blind = await awaiting_audit(engine.store, request.classifier, [each.id for each in found])
    return await request.render("history", found=found, blind=blind, page=page, is_full=len(found) == SHOWN)


PAGES = [Page("GET", "/history", history, "read")]
