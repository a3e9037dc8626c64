"""Prints evaluations, side by side if there are several."""

from collections import Counter
from collections.abc import Mapping

from filterd.cli.output import percent, print_table
from filterd.config.values import UNSURE
from filterd.toolbox.evaluation import Evaluation

MAX_MATRIX_WIDTH = 100
MISTAKES_SHOWN = 3


def print_figures(evaluations: Mapping[str, Evaluation]) -> None:
    columns = [_figures(evaluation) for evaluation in evaluations.values()]
    if len(columns) > 1:
        print_table(["", *evaluations], [(name, *(column[name] for column in columns)) for name in columns[0]])
    else:
        print("\n".join(f"{name}: {figure}" for name, figure in columns[0].items()))


def print_labels(evaluation: Evaluation) -> None:
    print_table(
        ["label", "precision", "recall", "F1"],
        [
            (label, *(percent(figure.value, 2) for figure in quality.figures().values()))
            for label, quality in evaluation.labels.items()
        ],
    )


def print_confusion(confusion: Mapping[str, Mapping[str, int]]) -> None:
    """A matrix too wide for a terminal is mostly zeros, so each row then lists its largest cells."""
    verdicts = [*confusion, UNSURE]
    if max(map(len, verdicts)) + sum(max(4, len(verdict)) + 2 for verdict in verdicts) <= MAX_MATRIX_WIDTH:
        print_table(["true \\ verdict", *verdicts], [(truth, *row.values()) for truth, row in confusion.items()])
    else:
        rows = [(truth, row[truth], row[UNSURE], *_mistakes(truth, row)) for truth, row in confusion.items()]
        print_table(["true label", "right", UNSURE, "wrong", "most often taken for"], rows, "<>>><")


def _figures(evaluation: Evaluation) -> dict[str, str]:
    figures = {
        "messages": str(evaluation.messages),
        "accuracy of the best label": percent(evaluation.accuracy, 2),
        "unsure": percent(evaluation.unsure_share, 2),
    }
    measures = {"cross entropy, bits": evaluation.cross_entropy, "1-ROCA%": evaluation.roca_percent}
    return figures | {name: f"{value:.4f}" for name, value in measures.items() if value is not None}


def _mistakes(truth: str, row: Mapping[str, int]) -> tuple[int, str]:
    wrong = Counter({verdict: times for verdict, times in row.items() if times and verdict not in (truth, UNSURE)})
    return wrong.total(), ", ".join(f"{verdict} {times}" for verdict, times in wrong.most_common(MISTAKES_SHOWN))
