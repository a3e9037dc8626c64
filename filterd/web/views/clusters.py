"""Groups of unlabeled mail, each to be labelled in one step."""

from starlette.responses import Response

from filterd.admin.clusters import ShownClusters
from filterd.admin.jobs import FindClusters, LabelCluster
from filterd.web.request import Page, PageRequest
from filterd.web.views.jobs import start

SIZES, USUAL_SIZE = range(1, 61), 20
MEMBERS_SHOWN = 50


async def listing(request: PageRequest) -> Response:
    clusters = await ShownClusters(request.engine.store).listed(request.classifier)
    return await request.render(
        "clusters", clusters=clusters, is_open=await request.has_opened("clusters"), sizes=SIZES, usual=USUAL_SIZE
    )


async def find(request: PageRequest) -> Response:
    return await start(request, FindClusters(request.whole_number("k", SIZES, USUAL_SIZE)), request.classifier)


async def members(request: PageRequest) -> Response:
    ids = await ShownClusters(request.engine.store).ids(request.value("cluster"))
    messages = await request.review.readable(ids, MEMBERS_SHOWN)
    return await request.render("cluster", name=request.value("cluster"), size=len(ids), messages=messages)


async def label(request: PageRequest) -> Response:
    chosen = request.teacher.label(request.value("label"))
    return await start(request, LabelCluster(request.value("cluster"), chosen), request.classifier)


PAGES = [
    Page("GET", "/clusters", listing, "read"),
    Page("POST", "/clusters", find, "admin"),
    Page("GET", "/clusters/{cluster}", members, "read"),
    Page("POST", "/clusters/{cluster}", label, "admin"),
]
