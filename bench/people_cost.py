"""What 10,000 people's filters add to the CPU of a message and to a worker, and whether they work without Redis."""

import asyncio
import json
import random
import time
from collections.abc import Sequence
from statistics import mean

from msgspec.structs import replace
from redis import Redis

from bench.cost import WARM_UP, unseen
from bench.harness import usage
from bench.harness.cluster import suspended
from bench.harness.corpora import SPAM, Mail, split
from bench.harness.daemon import Filterd, run_filterd
from bench.harness.options import parse_options
from bench.harness.tables import Row, print_table, target
from bench.people import PERSON, REPORTS, sample
from bench.robustness import read
from filterd.engine.people.entries import EntryMaker
from filterd.engine.people.filters import PEOPLE_A_WRITE
from filterd.sequences import batches
from filterd.store.connection import Store
from filterd.store.location import EmbeddedRedis
from filterd.store.people import PeopleStore, Person
from tests.support.site import eventually

STREAM, PEOPLE, ROUNDS, JUNKED = "spamassassin", 10_000, 8, 20
MAX_CPU_RISE, MAX_MEGABYTES = 0.15, 50


def name_of(number: int) -> str:
    return f"person{number % PEOPLE}@example.org"


def redis_url(server: Filterd) -> str:
    with EmbeddedRedis(server.site.folder / "data") as embedded:
        return embedded.url


async def fill(url: str, mails: Sequence[Mail]) -> None:
    """Each person has reported a random choice of these messages, with their true labels."""
    store, chance, now = Store(url), random.Random(0), time.time()
    people = PeopleStore(store)
    maker = EntryMaker((await people.version_with_key()).key, "")
    reports = [maker.report(each, sample(each.excerpt), label == SPAM, "", now) for label, each in read(mails)]
    for names in batches(map(name_of, range(PEOPLE)), PEOPLE_A_WRITE):
        own = {name: [replace(each, author=name) for each in chance.sample(reports, REPORTS)] for name in names}
        await people.put(await people.version(), {maker.person_digest(name): Person(name, own[name]) for name in own})
    await store.close()


def microseconds_each(server: Filterd, messages: Sequence[bytes], first: int) -> float:
    """Each message is for the next person."""
    before = usage.cpu_seconds(server.processes())
    for number, raw in enumerate(messages, first):
        server.client.post("/checkv2", raw, f"Rcpt: {name_of(number)}\r\n")
    server.settle()
    return 1e6 * (usage.cpu_seconds(server.processes()) - before) / len(messages)


def restart_worker(server: Filterd) -> float:
    """The seconds until a new one is ready."""
    victim, started = server.worker(), time.perf_counter()
    victim.kill()
    eventually(lambda: not victim.is_running() and server.is_ready())
    seconds = time.perf_counter() - started
    server.settle()
    return seconds


def redis_megabytes(server: Filterd) -> float:
    with Redis.from_url(redis_url(server)) as redis:
        return redis.info("memory")["used_memory"] / 1e6


def figure_row(figure: str, values: Sequence[float], digits: int = 0) -> Row:
    nobody, everyone = (f"{each:,.{digits}f}" for each in values)
    added = f"{values[1] - values[0]:,.{digits}f}"
    return {"Figure": figure, "No people": nobody, f"{PEOPLE:,} people": everyone, "Added": added}


def cost_rows(servers: Sequence[Filterd], stream: Sequence[Mail]) -> list[Row]:
    """Each round sends the same messages to both, and they take turns at going first."""
    stored, starts = [redis_megabytes(each) for each in servers], [restart_worker(each) for each in servers]
    started = [usage.cpu_seconds([each.worker()]) for each in servers]
    rounds: dict[Filterd, list[float]] = {each: [] for each in servers}
    for server in servers:
        microseconds_each(server, unseen(stream[:WARM_UP]), 0)
    for number in range(ROUNDS):
        messages = unseen(stream)
        for server in servers[:: 1 if number % 2 else -1]:
            rounds[server].append(microseconds_each(server, messages, number * len(stream)))
    cpu, rss = [mean(each) for each in rounds.values()], [usage.megabytes(each.worker())[0] for each in servers]
    rise, rises = cpu[1] / cpu[0] - 1, [after / before - 1 for before, after in zip(*rounds.values(), strict=True)]
    added = {"Added": f"{rise:.0%} (rounds: {min(rises):.0%} to {max(rises):.0%})"}
    return [
        {**figure_row("CPU a message, µs", cpu), **added, **target(f"≤ {MAX_CPU_RISE:.0%}", rise <= MAX_CPU_RISE)},
        {**figure_row("A worker's RSS, MB", rss), **target(f"≤ {MAX_MEGABYTES}", rss[1] - rss[0] <= MAX_MEGABYTES)},
        figure_row("Redis's memory, MB", stored),
        figure_row("A killed worker is replaced, s", starts, 2),
        figure_row("CPU of a worker's start, s", started, 2),
    ]


def outage_row(server: Filterd, stream: Sequence[Mail]) -> Row:
    """One more person junks some ham, so that their verdicts are not the site's."""

    def actions(recipient: str) -> list[str]:
        return [json.loads(server.client.post("/checkv2", raw, f"Rcpt: {recipient}\r\n"))["action"] for raw in messages]

    for mail in [mail for mail in stream if mail.label != SPAM][:JUNKED]:
        server.report(mail._replace(label=SPAM), PERSON)
    server.settle()
    messages = unseen(stream)
    sites, own = actions("colleague@example.org"), actions(PERSON)
    with suspended(server.redis()):
        meanwhile = actions(PERSON)
    same = sum(map(str.__eq__, own, meanwhile))
    return {
        "Messages": f"{len(messages):,}",
        "The person's action is not the site's": f"{sum(map(str.__ne__, own, sites)):,}",
        "The same action with Redis stopped": f"{same:,}",
        **target("all", same == len(messages)),
    }


def main() -> None:
    lessons, later = split(parse_options(__doc__, [STREAM]).corpora.read(STREAM), 1 / 2)
    with run_filterd() as nobody, run_filterd() as everyone:
        asyncio.run(fill(redis_url(everyone), lessons))
        for server in nobody, everyone:
            server.learn_in_bulk(lessons)
        print_table(cost_rows([nobody, everyone], later))
        print_table([outage_row(everyone, later)])


if __name__ == "__main__":
    main()
