"""The models that can be measured, behind one interface. They live in memory, and know no store."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Protocol

import numpy as np

from filterd.config.schema import ClassifierConfig
from filterd.engine.learning.caution import fit_with_caution
from filterd.engine.learning.schedule import caution_is_outdated, has_doubled
from filterd.engine.scoring.classifier import Classifier, first_generation, recipe_for, sample_of
from filterd.engine.scoring.verdict import Verdict
from filterd.mail.envelope import Envelope
from filterd.mail.excerpt import Excerpt, Message
from filterd.model.bayes import Increment, Sample
from filterd.model.information import Floats
from filterd.model.textbook import Bag, Document, MultinomialBayes, Prior
from filterd.rules.rulebook import Rulebook
from filterd.store.counts import Counted
from filterd.toolbox.words import FIELDS, words_by_field


class Model(Protocol):
    def judge(self, message: Message) -> tuple[Verdict, Floats]:
        """The verdict, and the logarithm of each label's probability, which tells apart those that round to 1."""

    def learn(self, label: str, message: Message) -> None:
        """As a correction."""

    def learn_all(self, lessons: Iterable[tuple[str, Message]]) -> None:
        """As a bulk `learn`."""


def sample_reader(config: ClassifierConfig) -> Callable[[Excerpt], Sample]:
    return partial(sample_of, recipe=recipe_for(config))


class ScratchModel:
    """The daemon's classifier, with its refit schedule."""

    def __init__(
        self,
        config: ClassifierConfig,
        read: Callable[[Excerpt], Sample] | None = None,
        rulebook: Rulebook | None = None,
    ) -> None:
        self.rulebook = rulebook
        self.classifier = Classifier(config, first_generation(config))
        self.read = lru_cache(1)(read or sample_reader(config))  # A message is judged, and then learned.
        self._labels: dict[str, str] = {}
        self._samples: dict[str, Sample] = {}
        self._increments: dict[str, Increment] = {}

    def judge(self, message: Message) -> tuple[Verdict, Floats]:
        rules = self.rulebook.fired(message.excerpt, Envelope()) if self.rulebook else ()
        verdict = self.classifier.verdict(message.id, self.read(message.excerpt), rules)
        with np.errstate(divide="ignore"):
            return verdict, np.log(list(verdict.probabilities.values()))

    def learn(self, label: str, message: Message) -> None:
        id, sample = message.id, self.read(message.excerpt)
        if self._labels.get(id) == label:
            return
        counted = self.classifier.weigh(sample, label)
        if increment := self._increments.get(id):
            self.classifier.uncount(id, Counted(self._samples[id].distinct(), increment))
            del self._labels[id]  # They stay in the order of teaching.
        self.classifier.count(id, counted)
        self._labels[id], self._samples[id], self._increments[id] = label, sample, counted.increment
        sizes, generation = self.classifier.sizes, self.classifier.generation
        if has_doubled(sizes, generation) or caution_is_outdated(sizes, generation):
            self._refit()

    def learn_all(self, lessons: Iterable[tuple[str, Message]]) -> None:
        """As folders that are taught in one sitting."""
        for label, message in lessons:
            self._labels[message.id], self._samples[message.id] = label, self.read(message.excerpt)
        self._labels = dict(sorted(self._labels.items()))
        self._refit()

    def _refit(self) -> None:
        self.classifier, self._increments = fit_with_caution(
            self.classifier.config, self.classifier.generation.number + 1, self._labels, self._samples.__getitem__
        )


class TextbookModel:
    """Multinomial naive Bayes on plain words. Its verdict is the likeliest label: it is never unsure."""

    def __init__(
        self,
        labels: Sequence[str],
        smoothing: float = 1,
        prior: Prior = "data",
        read: Callable[[Excerpt], Document] = words_by_field,
    ) -> None:
        self.bayes = bayes = MultinomialBayes(labels, FIELDS, smoothing, prior)
        self.read: Callable[[Excerpt], Bag] = lru_cache(1)(lambda excerpt: bayes.bag(read(excerpt)))

    def judge(self, message: Message) -> tuple[Verdict, Floats]:
        logs = self.bayes.log_probabilities(self.read(message.excerpt))
        best = self.bayes.labels[logs.argmax()]
        return Verdict(best, best, dict(zip(self.bayes.labels, np.exp(logs).tolist(), strict=True))), logs

    def learn(self, label: str, message: Message) -> None:
        self.bayes.learn(self.read(message.excerpt), label)

    def learn_all(self, lessons: Iterable[tuple[str, Message]]) -> None:
        for label, message in lessons:
            self.learn(label, message)
