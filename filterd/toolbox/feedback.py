"""Simulates the people who correct a filter: which messages they teach, and with what label."""

import random
from collections import Counter
from typing import NamedTuple

from filterd.config.schema import ClassifierConfig
from filterd.config.values import HAM
from filterd.engine.scoring.verdict import minimums


class Habits(NamedTuple):
    """Shares, from 0 to 1. `corrected` is of wrong and unsure verdicts; with None, every message is taught.

    `ham_corrected` takes its place for ham, where people report little but spam. `wrong` is of the lessons.
    """

    corrected: float | None = None
    ham_corrected: float | None = None
    wrong: float = 0


class People:
    """Whatever their habits, they first teach each label until it has its minimum of lessons."""

    def __init__(self, config: ClassifierConfig, habits: Habits, seed: int) -> None:
        self.taught: Counter[str] = Counter()
        self._minimums = minimums(config)
        self._habits = habits
        self.leave_mail_unlabeled = habits.corrected is not None
        self._random = random.Random(seed)

    def lesson(self, truth: str, verdict: str) -> str | None:
        """
        >>> from filterd.config.schema import SpamConfig
        >>> people = People(SpamConfig(min_spam=1), Habits(corrected=1), seed=0)
        >>> [people.lesson("spam", verdict) for verdict in ("spam", "spam", "unsure")]
        ['spam', None, 'spam']
        """
        # All is drawn for every message, so that models run with one seed meet the same people.
        diligence, care = self._random.random(), self._random.random()
        slip = self._random.choice([label for label in self._minimums if label != truth])
        corrected, ham_corrected, wrong = self._habits
        share = ham_corrected if truth == HAM and ham_corrected is not None else corrected
        if share is None or self.taught[truth] < self._minimums[truth] or (verdict != truth and diligence < share):
            label = slip if care < wrong else truth
            self.taught[label] += 1
            return label
        return None
