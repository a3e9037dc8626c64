"""All ham is taught and then all spam, as people do from two folders, against the same lessons mixed."""

import random
from collections.abc import Sequence
from operator import attrgetter

from bench.harness.corpora import SPAM, Mail, split
from bench.harness.options import BOGOFILTER, FILTERD, RSPAMD, Start, parse_options
from bench.harness.tables import Row, print_table, target

TAUGHT_SHARE = 2 / 3
MAX_GAP = 0.3


def held_out_error(start: Start, in_bulk: bool, lessons: Sequence[Mail], held_out: Sequence[Mail]) -> float:
    """The percentage whose likelier label is the wrong one."""
    with start() as filter:
        (filter.learn_in_bulk if in_bulk else filter.learn_each)(lessons)
        wrong = sum((filter.classify(mail.raw).score > 0) != (mail.label == SPAM) for mail in held_out)
    return 100 * wrong / len(held_out)


def compare_orders(name: str, start: Start, in_bulk: bool, stream: Sequence[Mail]) -> Row:
    lessons, held_out = split(random.Random(0).sample(stream, len(stream)), TAUGHT_SHARE)
    mixed = held_out_error(start, in_bulk, lessons, held_out)
    ham_first = held_out_error(start, in_bulk, sorted(lessons, key=attrgetter("label")), held_out)
    return {
        "Filter": name,
        "Taught": "by `filterd learn`" if in_bulk else "one at a time",
        "Error, mixed": f"{mixed:.2f}%",
        "Error, ham first": f"{ham_first:.2f}%",
        "Gap": f"{ham_first - mixed:+.2f}",
        **(target(f"within {MAX_GAP}", abs(ham_first - mixed) <= MAX_GAP) if name == FILTERD else {}),
    }


def main() -> None:
    options = parse_options(__doc__, ["spamassassin"], [RSPAMD, BOGOFILTER])
    table = [
        {"Stream": stream, **compare_orders(name, start, in_bulk, options.corpora.read(stream))}
        for stream in options.streams
        for name, start in options.filters.items()
        for in_bulk in ((True, False) if name == FILTERD else (False,))
    ]
    print_table(table)


if __name__ == "__main__":
    main()
