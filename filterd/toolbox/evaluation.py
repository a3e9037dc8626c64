"""Runs a model over labelled mail, and summarises its verdicts. A figure that is undefined is None."""

import random
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from filterd.config.values import SPAM, UNSURE
from filterd.engine import RuleQuality, Verdict, rule_quality
from filterd.mail.message import Message
from filterd.model.arrays import Floats
from filterd.model.information import surprisal
from filterd.model.quality import LabelQuality, label_quality, ratio, roca_percent
from filterd.rules.rulebook import Rule
from filterd.toolbox.models import Model
from filterd.toolbox.people import DELAY, FOLDERS, Office, People, is_time_for_a_pass

# Caps a message's log loss, or one verdict that was certain and wrong would make the mean infinite.
MAX_BITS = 20


class Trial(NamedTuple):
    """One scored message, with its true label."""

    truth: str
    message: Message
    verdict: Verdict
    log_probabilities: Floats


class Run(NamedTuple):
    """The messages that one model scored, and the number of lessons that it was taught."""

    trials: list[Trial]
    lessons: int


class Evaluation(msgspec.Struct, frozen=True):
    """A run's figures. `accuracy` ignores the thresholds. `confusion` is by true label, then by verdict."""

    messages: int
    accuracy: float | None
    unsure_share: float | None
    roca_percent: float | None
    cross_entropy: float | None
    confusion: dict[str, dict[str, int]]
    labels: dict[str, LabelQuality]


def score(model: Model, lessons: Iterable[tuple[str, Message]]) -> list[Trial]:
    return [Trial(truth, message, *model.classify(message)) for truth, message in lessons]


def score_then_learn(model: Model, stream: Iterable[tuple[str, Message]], people: People) -> list[Trial]:
    """Online evaluation. If people teach only some mail, all goes to one inbox, and Gibbs passes use the rest."""
    trials, recipient = [], "" if people.leave_mail_unlabeled else None
    for number, (truth, message) in enumerate(stream, 1):
        trials.append(trial := Trial(truth, message, *model.classify(message, recipient)))
        if label := people.lesson(truth, trial.verdict.label):
            model.learn(label, message)
        if people.leave_mail_unlabeled and is_time_for_a_pass(number):
            model.learn_from_silence()
    return trials


def score_in_office(model: Model, stream: Iterable[tuple[str, Message]], office: Office, seed: int) -> Run:
    """Teaches the first FOLDERS messages. The rest are scored for their recipients, who move some of them later."""
    stream, rng = iter(stream), random.Random(seed)
    model.learn_all(islice(stream, FOLDERS))
    trials, lessons = [], FOLDERS
    moves: deque[tuple[str | None, Message, str]] = deque()
    for number, (truth, message) in enumerate(stream, FOLDERS + 1):
        recipient = office.recipient(number)
        trials.append(trial := Trial(truth, message, *model.classify(message, recipient)))
        moves.append((office.move(truth, trial.verdict.label == SPAM, rng.random()), message, recipient))
        if len(moves) > DELAY:
            label, moved, reporter = moves.popleft()
            if label:
                model.learn(label, moved, reporter)
                lessons += 1
        if is_time_for_a_pass(number):
            model.learn_from_silence(unsettled=DELAY)
    return Run(trials, lessons)


def errors(trials: Sequence[Trial]) -> Floats:
    """1 for each trial whose best label was wrong, else 0."""
    return np.array([trial.verdict.best != trial.truth for trial in trials], np.float64)


def log_losses(trials: Sequence[Trial]) -> Floats:
    """-log2 P(true label) for each trial."""
    return surprisal([trial.verdict.probabilities[trial.truth] for trial in trials]).clip(0, MAX_BITS)


def log_odds(labels: Sequence[str], trials: Sequence[Trial], label: str) -> tuple[Floats, Floats]:
    """The log-odds of `label` against all others: for the trials whose true label it is, and for the rest."""
    logs = np.reshape([trial.log_probabilities for trial in trials], (len(trials), len(labels)))
    column = labels.index(label)
    odds = logs[:, column] - np.logaddexp.reduce(np.delete(logs, column, 1), 1)
    is_true = np.array([trial.truth == label for trial in trials], bool)
    return odds[is_true], odds[~is_true]


def rule_qualities(rules: Iterable[Rule], trials: Sequence[Trial]) -> dict[str, RuleQuality]:
    return {
        rule.name: rule_quality(rule, Counter(trial.truth for trial in trials if rule.name in trial.verdict.rules))
        for rule in rules
    }


def summarise(labels: Sequence[str], trials: Sequence[Trial]) -> Evaluation:
    confusion = Counter((trial.verdict.label, trial.truth) for trial in trials)
    count = len(trials)
    return Evaluation(
        messages=count,
        accuracy=ratio(count - int(errors(trials).sum()), count).value,
        unsure_share=ratio(sum(trial.verdict.label == UNSURE for trial in trials), count).value,
        roca_percent=roca_percent(*log_odds(labels, trials, labels[1])) if len(labels) == 2 else None,
        cross_entropy=ratio(float(log_losses(trials).sum()), count).value,
        confusion={truth: {given: confusion[given, truth] for given in (*labels, UNSURE)} for truth in labels},
        labels={label: label_quality(confusion, label) for label in labels},
    )
