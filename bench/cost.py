"""The CPU time that scoring a message over HTTP costs, in all of a filter's processes, and a worker's memory."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import count
from statistics import mean
from typing import NamedTuple

from bench.harness import usage
from bench.harness.corpora import Mail, split
from bench.harness.daemon import Filterd
from bench.harness.options import FILTERD, RSPAMD, parse_options
from bench.harness.rspamd import Rspamd
from bench.harness.tables import Row, print_table, target

TRAINING, STREAMS = "spamassassin", ("spamassassin", "enron1", "enron3", "chinese", "modern", "recent")
ROUNDS, WARM_UP = 4, 100
MAX_CPU_SHARE, MAX_MEGABYTES = 0.5, 150

Server = Filterd | Rspamd


class Call(NamedTuple):
    filter: str
    path: str
    reconnect: bool = False

    def __str__(self) -> str:
        return f"{self.filter} `{self.path}`" + (", a connection a message" if self.reconnect else "")


BASELINE = Call(RSPAMD, "/checkv2")
CALLS = (
    BASELINE,
    Call(FILTERD, "/checkv2"),
    Call(FILTERD, "/checkv2", reconnect=True),
    Call(FILTERD, "/v1/classify"),
    Call(FILTERD, "/v1/classify?record=1"),
)

_serial_numbers = count()


def unseen(stream: Sequence[Mail]) -> list[bytes]:
    """A last line makes each message a new one, since a repeat is cheaper to record."""
    return [b"%b\n%d\n" % (mail.raw, next(_serial_numbers)) for mail in stream]


def microseconds_each(server: Server, call: Call, messages: Sequence[bytes]) -> float:
    """Includes the work that the server puts off until after its answer."""
    before = usage.cpu_seconds(server.processes())
    for raw in messages:
        server.client.post(call.path, raw)
        if call.reconnect:
            server.client.close()
    server.settle()
    return 1e6 * (usage.cpu_seconds(server.processes()) - before) / len(messages)


def take_turns(servers: dict[str, Server], stream: Sequence[Mail]) -> dict[Call, list[float]]:
    """Each round sends the same messages through every call, so that a noisy spell hits them alike."""
    costs: dict[Call, list[float]] = {call: [] for call in CALLS if call.filter in servers}
    for call in costs:
        microseconds_each(servers[call.filter], call, unseen(stream[:WARM_UP]))
    for _ in range(ROUNDS):
        for call, rounds in costs.items():
            rounds.append(microseconds_each(servers[call.filter], call, unseen(stream)))
    return costs


def cpu_rows(stream: str, costs: dict[Call, list[float]]) -> Iterator[Row]:
    for call, rounds in costs.items():
        spread = f"{min(rounds):.0f} to {max(rounds):.0f}"
        row = {"Stream": stream, "Call": call, "µs a message": f"{mean(rounds):.0f}", "Rounds": spread}
        if call != BASELINE and BASELINE in costs:
            ratio = mean(rounds) / mean(costs[BASELINE])
            row |= {"Of rspamd's": f"{ratio:.2f}", **target(f"≤ {MAX_CPU_SHARE}", ratio <= MAX_CPU_SHARE)}
        yield row


def memory_row(name: str, server: Server) -> Row:
    rss, pss = usage.megabytes(server.worker())
    return {
        "Filter": name,
        "Worker's RSS, MB": f"{rss:.0f}",
        "Worker's PSS, MB": f"{pss:.0f}",
        "PSS of all processes and Redis, MB": f"{sum(usage.megabytes(each)[1] for each in server.processes()):.0f}",
        **(target(f"worker < {MAX_MEGABYTES}", rss < MAX_MEGABYTES) if name == FILTERD else {}),
    }


def main() -> None:
    options = parse_options(__doc__, STREAMS, [RSPAMD])
    lessons, held_out = split(options.corpora.read(TRAINING), 1 / 2)
    streams = {name: held_out if name == TRAINING else options.corpora.read(name) for name in options.streams}
    with ExitStack() as running:
        servers = {name: running.enter_context(start()) for name, start in options.filters.items()}
        for server in servers.values():
            server.learn_in_bulk(lessons)
        print_table([row for name, stream in streams.items() for row in cpu_rows(name, take_turns(servers, stream))])
        print_table([memory_row(name, server) for name, server in servers.items()])


if __name__ == "__main__":
    main()
