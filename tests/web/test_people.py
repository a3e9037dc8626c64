"""Private mail on every page, and the page of a person's senders."""

from tests.engine.people.test_filters import move
from tests.engine.people.test_lone_reports import issue
from tests.support.engines import train
from tests.support.messages import lessons, message, text

SECRET = "swordfish"
PRIVATE = [message("ham", seed, body=f"{SECRET} {text('ham', seed)}") for seed in range(100, 104)]


async def pages_with_the_secret(visitor, id):
    paths = f"/messages/{id}", f"/messages/{id}?reveal=1", "/review/audit", "/review/uncertain", "/clusters", "/history"
    return [path for path in paths if SECRET in (await visitor.get(path)).html]


async def test_private_text_is_shown_only_to_the_admin_who_took_the_recorded_step(dashboard, admin):
    await train(dashboard.engine)
    id, *_ = await dashboard.arrive(*PRIVATE, *(raw for _, raw in lessons(4, ["spam"], 100)))
    await admin.finish(await admin.submit(await admin.get("/clusters"), "/clusters", k=2))
    reader, other_admin = await dashboard.visitor("read"), await dashboard.visitor("admin", "deputy")
    assert await pages_with_the_secret(admin, id) == []
    assert (await reader.submit(await reader.get(f"/messages/{id}"), "/reveal")).status == 403

    assert SECRET in (await admin.submit(await admin.get(f"/messages/{id}?reveal=1"), "/reveal")).text
    assert [(each.author, each.what) for each in await dashboard.engine.privacy.reveals.since(0)] == [("the-admin", id)]
    await admin.submit(await admin.get(f"/messages/{id}?reveal=1"), f"/messages/{id}", label="ham")
    assert await pages_with_the_secret(reader, id) == await pages_with_the_secret(other_admin, id) == []


async def test_an_audit_hides_junk_too_and_records_each_message_that_it_shows(dashboard, admin):
    await train(dashboard.engine)
    [id] = await dashboard.arrive(message("spam", 100, body=f"{SECRET} {text('spam', 100)}"))
    assert await pages_with_the_secret(admin, id) == [f"/messages/{id}?reveal=1"]
    assert SECRET in (await admin.submit(await admin.get("/review/audit"), "/reveal")).text
    assert [each.what for each in await dashboard.engine.privacy.reveals.since(0)] == [id, "audit"]


async def test_an_admin_blocks_and_removes_a_sender_and_the_history_shows_whose_filter_decided(dashboard, admin):
    await train(dashboard.engine)
    page = await admin.get("/people?person=Reader@example.org")
    page = await admin.submit(page, "/people", sender="sender100@example.org", action="block")
    assert page.texts("tbody td")[:2] == ["sender100@example.org", "blocked"]
    [id] = await dashboard.arrive(message("ham", 100))
    shown = await admin.get(f"/messages/{id}?reveal=1")
    assert shown.texts("#arrivals td")[1:4] == ["reader@example.org", "spam personal: sender", "answered"]
    assert "by the recipient's own filter: sender" in shown.text
    page = await admin.submit(page, "/people", sender="sender100@example.org", action="unlist")
    assert not page.texts("tbody td")
    assert (await (await dashboard.visitor("read")).get("/people")).status == 403


async def test_a_message_shows_what_a_lone_report_is_not_allowed_to_add(dashboard, admin):
    await move(dashboard.engine, "spam", issue(1))
    assert "lone reports" in (await admin.check(issue(2))).text
