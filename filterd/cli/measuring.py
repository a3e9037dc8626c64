"""The commands that measure the model on labelled files: evaluate and tune. They need no store and change none."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from filterd.amounts import counted
from filterd.cli.labelled import INDEX, AnyClassifier, Preset, Seed, read_indexes
from filterd.cli.options import Json
from filterd.cli.output import percent, print_json, print_table, progress
from filterd.errors import InvalidInputError

if TYPE_CHECKING:
    from filterd.config.schema import ClassifierConfig
    from filterd.model.textbook import Prior
    from filterd.rules.rulebook import Rule
    from filterd.toolbox.evaluation import Run
    from filterd.toolbox.office import Office
    from filterd.toolbox.tuning import Tuning

commands = typer.Typer()

PLOT_FORMATS = (".png", ".svg", ".pdf")


class ModelName(StrEnum):
    FILTERD = "filterd"
    TEXTBOOK = "textbook"


Model = Annotated[ModelName, typer.Option(case_sensitive=False, help="textbook: run it beside filterd's model.")]


def _finite(number: float | None) -> float | None:
    if number is not None and not math.isfinite(number):
        raise typer.BadParameter("not a finite number")
    return number


def _share(help: str) -> Any:
    return typer.Option(min=0, max=1, metavar="SHARE", callback=_finite, help=help)


@commands.command()
def evaluate(
    context: typer.Context,
    index: Annotated[Path, INDEX],
    test: Annotated[Path | None, typer.Option(metavar="INDEX", help="Learn the first index, then score this.")] = None,
    classifier: AnyClassifier = None,
    preset: Preset = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw ROC, learning and calibration.")] = None,
    features: Annotated[int | None, typer.Option(min=1, metavar="N", help="Keep the N of highest gain.")] = None,
    office: Annotated[
        str | None,
        typer.Option("--habits", metavar="NAME", help="An office: usual, one-person, keen, lazy, careless or silent."),
    ] = None,
    corrected: Annotated[float | None, _share("Teach only this share of wrong and unsure verdicts.")] = None,
    spam_only: Annotated[bool, typer.Option("--spam-only", help="People report spam, and no ham.")] = False,
    ham_corrected: Annotated[float | None, _share("As --spam-only, but with this share of errors on ham.")] = None,
    wrong_labels: Annotated[float, _share("This share of the lessons has a wrong label.")] = 0,
    model: Model = ModelName.FILTERD,
    smoothing: Annotated[
        float | None, typer.Option("--lambda", min=0, metavar="λ", callback=_finite, help="Textbook: 1 by default.")
    ] = None,
    prior: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Textbook: data (default), add-one, or as ham=0.9,spam=0.1.")
    ] = None,
    unlabeled: Annotated[
        list[Path] | None, typer.Option(metavar="PATH", help="Textbook: run its Gibbs sampler on this mail.")
    ] = None,
    sweeps: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Of that sampler.")] = 10,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Score each message and then learn it, on a scratch model."""
    from filterd.cli import inputs
    from filterd.config.loading import load_config
    from filterd.config.schema import SpamConfig
    from filterd.engine.scoring.classifier import rulebook_for
    from filterd.toolbox.experiment import Experiment, Textbook
    from filterd.toolbox.feedback import Habits

    if model != ModelName.TEXTBOOK and (smoothing is not None or prior or unlabeled):
        raise InvalidInputError("--lambda, --prior and --unlabeled need --model textbook")
    if (features or unlabeled) and not test:
        raise InvalidInputError("--features and --unlabeled need --test INDEX, so that they are judged on other mail")
    if plot:
        _check_plot(plot)
    config = load_config(context.obj)
    pool = inputs.sources(unlabeled, config.max_message_size)
    _, chosen, [train, *held_out] = read_indexes(config, [index, test] if test else [index], classifier, preset)
    habits: Habits | Office = Habits(corrected, wrong=wrong_labels)
    if spam_only or ham_corrected is not None:
        if not isinstance(chosen, SpamConfig):
            raise InvalidInputError("--spam-only and --ham-corrected are for the spam classifier")
        habits = Habits(1 if corrected is None else corrected, ham_corrected or 0, wrong_labels)
    if office is not None:
        if test or habits != Habits():
            raise InvalidInputError("--habits says what people teach, so it goes with neither --test nor other habits")
        habits = _office(office, chosen, len(train))
    textbook = None
    if model == ModelName.TEXTBOOK:
        priors = _prior(prior or "data", chosen.labels)
        messages = list(progress(map(inputs.lesson, pool), "reading"))
        textbook = Textbook(1 if smoothing is None else smoothing, priors, messages, sweeps)
    rulebook, scored = rulebook_for(chosen, config), held_out[0] if test else ()
    experiment = Experiment(chosen, train, scored, habits, features, textbook, seed, progress, rulebook)
    runs = experiment.runs()
    _report_runs(chosen.labels, rulebook.rules, runs, json)
    if plot:
        from filterd.toolbox.plots import draw

        draw(plot, chosen.labels, runs, experiment.learning_curves(runs))


@commands.command()
def tune(
    context: typer.Context,
    index: Annotated[Path, INDEX],
    classifier: AnyClassifier = None,
    preset: Preset = None,
    model: Model = ModelName.FILTERD,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Choose smoothing and thresholds, and print the lines for the configuration."""
    from msgspec.structs import asdict

    from filterd.config.loading import load_config
    from filterd.toolbox import tuning

    name, chosen, [lessons] = read_indexes(load_config(context.obj), [index], classifier, preset)
    train, dev, test = tuning.three_parts(lessons, seed)
    sizes = {"train": len(train), "dev": len(dev), "test": len(test)}
    ours = tuning.tune(chosen, train, dev, test, progress)
    textbook = tuning.tune_textbook(chosen.labels, train, dev, test, progress) if model == ModelName.TEXTBOOK else None
    toml = _toml(name, chosen, ours.settings)
    if json:
        print_json({"split": sizes, **asdict(ours), "toml": toml} | ({"textbook": textbook} if textbook else {}))
    else:
        _print_tuning(sizes, ours, textbook)
        print(f"\n{toml}")


def _office(typed: str, config: "ClassifierConfig", messages: int) -> "Office":
    from filterd.config.schema import SpamConfig
    from filterd.names import known_name
    from filterd.toolbox.office import FOLDERS, OFFICES

    office = OFFICES[known_name(typed, OFFICES, "habit")]
    if not isinstance(config, SpamConfig):
        raise InvalidInputError("--habits is for the spam classifier")
    if messages <= FOLDERS:
        raise InvalidInputError(f"--habits teaches the first {FOLDERS} messages, and the index has only {messages}")
    return office


def _check_plot(file: Path) -> None:
    if not find_spec("matplotlib"):
        raise InvalidInputError("--plot needs matplotlib: in filterd's source folder, run pip install '.[plot]'")
    if file.suffix.lower() not in PLOT_FORMATS:
        raise InvalidInputError(f"--plot takes a file that ends in {', '.join(PLOT_FORMATS)}")
    if not file.parent.is_dir():
        raise InvalidInputError(f"--plot: there is no folder {str(file.parent)!r}")


def _prior(typed: str, labels: Sequence[str]) -> "Prior":
    """
    >>> _prior("Ham=9, spam=1", ["ham", "spam"])
    {'ham': 9.0, 'spam': 1.0}
    """
    from filterd.names import known_name

    if typed.lower() in ("data", "add-one"):
        return "data" if typed.lower() == "data" else "add-one"
    fault = InvalidInputError("--prior is data, add-one, or a number above 0 for every label, as in ham=0.9,spam=0.1")
    try:
        pairs = [(label, float(share)) for label, share in (pair.split("=") for pair in typed.split(","))]
    except ValueError:
        raise fault from None
    shares = {known_name(label, labels, "label"): share for label, share in pairs}
    if not len(pairs) == len(shares) == len(labels) or not all(0 < share < math.inf for share in shares.values()):
        raise fault
    return shares


def _report_runs(labels: Sequence[str], rules: Sequence["Rule"], runs: Mapping[str, "Run"], json: bool) -> None:
    from msgspec.structs import asdict

    from filterd.cli.figures import print_confusion, print_figures, print_labels
    from filterd.toolbox.evaluation import rule_qualities, summarise
    from filterd.toolbox.experiment import OURS

    evaluations = {name: summarise(labels, run.trials) for name, run in runs.items()}
    by_rule = rule_qualities(rules, runs[OURS].trials)
    if json:
        reports = {name: {**asdict(each), "lessons": runs[name].lessons} for name, each in evaluations.items()}
        print_json(reports.pop(OURS) | {"rules": by_rule} | reports)
        return
    print_figures(evaluations)
    for name, evaluation in evaluations.items():
        print(f"\n{name}, taught {counted(runs[name].lessons, 'lesson')}:")
        print_labels(evaluation)
        print()
        print_confusion(evaluation.confusion)
    if by_rule:
        print()
        rows = [(name, quality.hits, percent(quality.precision.value, 2)) for name, quality in by_rule.items()]
        print_table(["rule", "hits", "precision"], rows)


def _toml(name: str, config: "ClassifierConfig", settings: Mapping[str, float]) -> str:
    from json import dumps

    lines = config.model_dump(include={"labels", "preset"}) | dict(settings)
    return "\n".join([f"[classifiers.{name}]", *(f"{key} = {dumps(value)}" for key, value in lines.items())])


def _print_tuning(sizes: Mapping[str, int], ours: "Tuning", textbook: "Tuning | None") -> None:
    """As comments, so that all of the output is a configuration."""
    from contextlib import redirect_stdout
    from io import StringIO

    from filterd.cli.figures import print_figures, print_labels

    with redirect_stdout(StringIO()) as report:
        print("messages: {train} train, {dev} dev, {test} test\n".format_map(sizes))
        print_table(["smoothing", "dev cross entropy"], [(key, f"{bits:.4f}") for key, bits in ours.dev_losses.items()])
        if textbook:
            print()
            print_table(["λ", "dev error"], [(key, f"{error:.2%}") for key, error in textbook.dev_losses.items()])
            print(f"for evaluate: --model textbook --lambda {textbook.settings['lambda']}")
        print("\nOn the test part:")
        print_figures({"filterd": ours.test} | ({"textbook": textbook.test} if textbook else {}))
        print()
        print_labels(ours.test)
    print("\n".join(f"# {line}".rstrip() for line in report.getvalue().splitlines()))
