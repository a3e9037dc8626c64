"""The models that can be measured, behind one interface. They live in memory, and know no store."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np

from filterd.engine import Verdict
from filterd.mail.message import Excerpt, Message
from filterd.model.arrays import Floats
from filterd.model.textbook import Bag, Document, MultinomialBayes, Prior
from filterd.toolbox.words import FIELDS, words_by_field


class Model(Protocol):
    def classify(self, message: Message, recipient: str | None = None) -> tuple[Verdict, Floats]:
        """The verdict, and the logarithm of each label's probability, which tells apart those that round to 1.

        With a `recipient`, the message is delivered.
        """

    def learn(self, label: str, message: Message, reporter: str | None = None) -> None:
        """As a person's report, or else as an admin's ruling."""

    def learn_all(self, lessons: Iterable[tuple[str, Message]]) -> None:
        """As a bulk `learn`."""

    def learn_from_silence(self, unsettled: int = 0) -> None:
        """From the delivered mail, but for the latest `unsettled` messages."""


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

    def classify(self, message: Message, recipient: str | None = None) -> tuple[Verdict, Floats]:
        logs = self.bayes.log_probabilities(self.read(message.excerpt))
        best = self.bayes.labels[logs.argmax()]
        return Verdict(best, best, dict(zip(self.bayes.labels, np.exp(logs).tolist(), strict=True))), logs

    def learn(self, label: str, message: Message, reporter: str | None = None) -> None:
        self.bayes.learn(self.read(message.excerpt), label)

    def learn_all(self, lessons: Iterable[tuple[str, Message]]) -> None:
        for label, message in lessons:
            self.learn(label, message)

    def learn_from_silence(self, unsettled: int = 0) -> None:
        """It learns from lessons alone."""
