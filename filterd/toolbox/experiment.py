"""Sets up the models that `filterd evaluate` compares, and runs each on the same mail."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from filterd.config.schema import ClassifierConfig
from filterd.engine import InMemoryClassifier, sample_reader
from filterd.mail.message import Message
from filterd.model.textbook import Prior, gibbs, learn_draws
from filterd.rules.rulebook import Rulebook
from filterd.toolbox.dataset import Lessons, split
from filterd.toolbox.evaluation import Run, Trial, errors, score, score_in_office, score_then_learn
from filterd.toolbox.models import Model, TextbookModel
from filterd.toolbox.people import Habits, Office, People
from filterd.toolbox.selection import best_slots, best_words
from filterd.toolbox.words import words_by_field

T = TypeVar("T")

OURS, TEXTBOOK, TEXTBOOK_GIBBS = "filterd", "textbook", "textbook_gibbs"
CURVE_SHARES = (1 / 64, 1 / 16, 1 / 4, 1 / 2)


class Progress(Protocol):
    """A function that yields `items` while it shows a progress bar."""

    def __call__(self, items: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]: ...


def no_progress(items: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]:
    return iter(items)


class TextbookSettings(NamedTuple):
    smoothing: float = 1
    prior: Prior = "data"
    unlabeled: Sequence[Message] = ()
    sweeps: int = 10


@dataclass(frozen=True)
class Experiment:
    """An evaluation's settings. Without `test`, each message of `train` is scored and then learned."""

    config: ClassifierConfig
    train: Lessons
    test: Lessons = ()
    habits: Habits | Office = field(default_factory=Habits)
    features: int | None = None  # Keep only this many, by information gain. It needs `test`.
    textbook: TextbookSettings | None = None
    seed: int = 0
    progress: Progress = no_progress
    rulebook: Rulebook | None = None

    def runs(self) -> dict[str, Run]:
        read = sample_reader(self.config)
        selected = best_slots(self.train, read, self.features) if self.features else read
        ours = InMemoryClassifier(self.config, selected, self.rulebook)
        return {OURS: self._run(ours)} | (self._textbook_runs(self.textbook) if self.textbook else {})

    def learning_curves(self, runs: dict[str, Run]) -> dict[str, list[tuple[int, float]]]:
        """Each run's (messages learned, error rate): along the stream, or on `test` after a part of `train`."""
        if not self.test:
            return {name: _errors_by_interval(run.trials) for name, run in runs.items()}
        parts = (split(self.train, [share], self.seed)[0] for share in CURVE_SHARES)
        sized = [(len(part), replace(self, train=self._in_order(part)).runs()) for part in parts if part]
        sized.append((len(self.train), runs))
        return {name: [(size, float(errors(each[name].trials).mean())) for size, each in sized] for name in runs}

    def _in_order(self, part: Lessons) -> Lessons:
        ids = {message.id for _, message in part}
        return [lesson for lesson in self.train if lesson[1].id in ids]

    def _textbook_runs(self, textbook: TextbookSettings) -> dict[str, Run]:
        read = best_words(self.train, self.features) if self.features else words_by_field
        model = TextbookModel(self.config.labels, textbook.smoothing, textbook.prior, read)
        runs = {TEXTBOOK: self._run(model)}
        if textbook.unlabeled:
            bags = [model.read(message.excerpt) for message in textbook.unlabeled]
            draws = gibbs(model.bayes, bags, textbook.sweeps, self.seed)
            learn_draws(model.bayes, bags, self.progress(draws, "sampling", textbook.sweeps))
            runs[TEXTBOOK_GIBBS] = Run(self._score(model), runs[TEXTBOOK].lessons)
        return runs

    def _run(self, model: Model) -> Run:
        stream = self.progress(self.train, "learning", len(self.train))
        if self.test and self.habits == Habits():
            model.learn_all(stream)
            return Run(self._score(model), len(self.train))
        if isinstance(self.habits, Office):
            return score_in_office(model, stream, self.habits, self.seed)
        people = People(self.config, self.habits, self.seed)
        trials = score_then_learn(model, stream, people)
        return Run(self._score(model) if self.test else trials, people.taught.total())

    def _score(self, model: Model) -> list[Trial]:
        return score(model, self.progress(self.test, "scoring", len(self.test)))


def _errors_by_interval(trials: Sequence[Trial]) -> list[tuple[int, float]]:
    """The end and error rate of each interval of the stream. The ends double, since errors grow rare."""
    wrong = errors(trials)
    ends = [len(wrong) >> halvings for halvings in reversed(range(max(1, len(wrong).bit_length() - 5)))]
    return [(end, float(part.mean())) for end, part in zip(ends, np.split(wrong, ends[:-1]), strict=True)]
