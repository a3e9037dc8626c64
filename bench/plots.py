"""Draws the plots of docs/benchmarks.md from its own tables, so that the two cannot disagree."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"

Table = list[dict[str, str]]
Bars = dict[str, dict[str, str]]
"""For each group, the cell of each series."""


def tables(section: str) -> Iterator[Table]:
    text = PAGE.read_text().partition(f"\n## {section}\n")[2].partition("\n## ")[0]
    for is_table, lines in groupby(text.splitlines(), lambda line: line.startswith("|")):
        if is_table:
            headings, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in lines)
            yield [dict(zip(headings, row, strict=True)) for row in rows]


def draw(name: str, measure: str, bars: Bars, scale: str = "linear") -> None:
    series = list(next(iter(bars.values())))
    figure = Figure(figsize=(8, 1 + 0.2 * len(bars) * (len(series) + 1)), layout="constrained")
    axes = figure.subplots()
    for at, each in enumerate(series):
        cells = [group[each] for group in bars.values()]
        lengths = [float(re.sub(r"[^\d.]", "", cell)) for cell in cells]
        drawn = axes.barh(np.arange(len(bars)) * (len(series) + 1) + at, lengths, 1, label=each.replace("`", ""))
        axes.bar_label(drawn, cells, padding=3, fontsize=8)
    axes.set(xlabel=measure, xscale=scale, xmargin=0.12)
    axes.set_yticks(np.arange(len(bars)) * (len(series) + 1) + (len(series) - 1) / 2, list(bars))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": name}):
        figure.savefig(PAGE.parent / "plots" / f"{name}.svg", metadata={"Date": None, "Creator": None})


def columns(row: dict[str, str], *headings: str) -> dict[str, str]:
    return {heading: row[heading] for heading in headings}


def main() -> None:
    rankings = [row for row in next(tables("Accuracy")) if row["Figure"] == "1-ROCA%"]
    bars = {row["Stream"]: columns(row, "filterd", "rspamd", "bogofilter") for row in rankings}
    draw("accuracy", "1-ROCA%; lower is better", bars, "log")

    streams = "spamassassin", "enron1", "trec07p", "enron3", "trec06p"
    _, filters = tables("Habits")
    bars = {name: {row["Usual habits"]: row[name].split(" / ")[2] for row in filters} for name in streams}
    draw("feedback", "spam caught, %", bars)

    doors = [row for row in next(tables("Speed")) if row["Input"] == "modern" and row["Peer"]]
    bars = {f"{row['Door']}, beside {row['Peer']}": columns(row, "filterd, ms", "Peer, ms") for row in doors}
    draw("doors", "ms of CPU a message; lower is better", bars, "log")

    costs = groupby(next(tables("CPU and memory")), lambda row: row["Stream"])
    bars = {stream: {row["Call"]: row["µs a message"] for row in rows} for stream, rows in costs}
    draw("cpu", "µs of CPU a message; lower is better", bars)

    _, few, _ = tables("Gibbs passes")
    errors = "Lessons only", "No sampling", "Gibbs pass"
    bars = {f"{row['Corpus']}, {row['Lessons a label']} a label": columns(row, *errors) for row in few}
    draw("gibbs", "error of the best label, %", bars)

    models = "filterd", "LinearSVC, words", "LinearSVC, characters"
    draw("routing", "accuracy, %", {row["Corpus"]: columns(row, *models) for row in next(tables("Routing"))})


if __name__ == "__main__":
    main()
