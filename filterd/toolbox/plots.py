"""Draws the ROC, learning and calibration curves of `evaluate`. Importing it needs matplotlib, which is an extra."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from filterd.errors import InvalidInputError
from filterd.toolbox.evaluation import Run, Trial, errors, log_odds

CONFIDENCE_BINS = (0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97)
MIN_IN_BIN = 5

_PLAIN = FuncFormatter(lambda value, _: f"{value:g}")


def draw(
    file: Path, labels: Sequence[str], runs: Mapping[str, Run], curves: Mapping[str, Sequence[tuple[int, float]]]
) -> None:
    figure = Figure((15, 4.8), layout="constrained")
    roc, learning, calibration = figure.subplots(1, 3)
    calibration.plot([0, 100], [0, 100], ":", color="grey", label="perfect")
    for name, run in runs.items():
        _roc(roc, name, labels, run.trials)
        _learning(learning, name, curves[name])
        _calibration(calibration, name, run.trials)
    learning.set_ylim(bottom=0)
    for axes in roc, learning, calibration:
        axes.xaxis.set_major_formatter(_PLAIN)
        axes.grid(alpha=0.3)
        axes.legend()
    try:
        figure.savefig(file)
    except OSError as error:
        raise InvalidInputError(f"{str(file)!r}: {error.strerror}") from None


def _roc(axes: Axes, name: str, labels: Sequence[str], trials: Sequence[Trial]) -> None:
    """With more than two labels, the curve is one-against-rest, micro-averaged."""
    pairs = [log_odds(labels, trials, label) for label in (labels[1:] if len(labels) == 2 else labels)]
    positives, negatives = (np.sort(np.concatenate(side)) for side in zip(*pairs, strict=True))
    thresholds = np.unique([*positives, -np.inf])[::-1]
    false, true = (100 - 100 * side.searchsorted(thresholds) / max(1, len(side)) for side in (negatives, positives))
    defined = len(thresholds) if len(positives) and len(negatives) else 0
    axes.step(false[:defined], true[:defined], where="post", label=name)
    axes.set_xscale("symlog", linthresh=0.1)
    axes.set(title="ROC", xlabel="false positives, %", ylabel="true positives, %", xlim=(0, 100))


def _learning(axes: Axes, name: str, curve: Sequence[tuple[int, float]]) -> None:
    axes.plot([size for size, _ in curve], [100 * error for _, error in curve], "o-", label=name)
    axes.set(title="Learning", xlabel="training messages", ylabel="error of the best label, %", xscale="log")


def _calibration(axes: Axes, name: str, trials: Sequence[Trial]) -> None:
    confidences, right = np.exp([trial.log_probabilities.max() for trial in trials]), 1 - errors(trials)
    bins = np.digitize(confidences, CONFIDENCE_BINS)
    groups = [bins == number for number in np.flatnonzero(np.bincount(bins) >= MIN_IN_BIN)]
    claimed, observed = ([100 * values[group].mean() for group in groups] for values in (confidences, right))
    axes.plot(claimed, observed, "o-", label=name)
    axes.set(title="Calibration", xlabel="probability of the best label, %", ylabel="right, %")
