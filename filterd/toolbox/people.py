"""Simulates the people who correct a filter: which messages they teach, and with what label.

`People` teach any classifier at once, as admins. An `Office` has mailboxes, whose owners report spam after a delay.
"""

import random
from collections import Counter
from typing import NamedTuple

from filterd.config.schema import ClassifierConfig
from filterd.config.values import HAM, SPAM
from filterd.engine import minimums

FOLDERS = 500  # An office's admin first teaches this many messages, as if from sorted folders.
DELAY = 50  # The messages that arrive before a person moves one.
# The messages between Gibbs passes, before and after the stream has LONG_STREAM of them.
PASS_INTERVAL, LONG_PASS_INTERVAL, LONG_STREAM = 500, 2000, 6000


class Habits(NamedTuple):
    """How `People` teach, as shares from 0 to 1.

    `corrected` is the share of wrong and unsure verdicts that they correct; with None, they teach every message.
    `ham_corrected`, if given, replaces it for ham. `wrong` is the share of their lessons with a wrong label.
    """

    corrected: float | None = None
    ham_corrected: float | None = None
    wrong: float = 0


class People:
    """Simulated teachers. Whatever their habits, they first teach each label until it has its minimum of lessons."""

    def __init__(self, config: ClassifierConfig, habits: Habits, seed: int) -> None:
        self.taught: Counter[str] = Counter()
        self._minimums = minimums(config)
        self._habits = habits
        self.leave_mail_unlabeled = habits.corrected is not None
        self._random = random.Random(seed)

    def lesson(self, truth: str, verdict: str) -> str | None:
        """The label that they teach a message, if any.

        >>> from filterd.config.schema import SpamConfig
        >>> people = People(SpamConfig(min_spam=1), Habits(corrected=1), seed=0)
        >>> [people.lesson("spam", verdict) for verdict in ("spam", "spam", "unsure")]
        ['spam', None, 'spam']
        """
        # Draw all three for every message, so that with one seed every model meets the same people.
        correct_draw, wrong_draw = self._random.random(), self._random.random()
        wrong_label = self._random.choice([label for label in self._minimums if label != truth])
        corrected, ham_corrected, wrong = self._habits
        share = ham_corrected if truth == HAM and ham_corrected is not None else corrected
        if share is None or self.taught[truth] < self._minimums[truth] or (verdict != truth and correct_draw < share):
            label = wrong_label if wrong_draw < wrong else truth
            self.taught[label] += 1
            return label
        return None


class Office(NamedTuple):
    """An office's habits: the shares of missed spam reported, of flagged ham rescued, and of other ham junked."""

    reported: float
    rescued: float
    junked: float = 0
    people: int = 20

    def recipient(self, number: int) -> str:
        return f"person{number % self.people}@example.org"

    def move(self, truth: str, is_flagged: bool, draw: float) -> str | None:
        """The label that its recipient gives a message, if any. `draw` is a random number from 0 to 1.

        >>> [OFFICES["usual"].move(SPAM, False, draw) for draw in (0.2, 0.4)]
        ['spam', None]
        """
        if is_flagged:
            return HAM if truth == HAM and draw < self.rescued else None
        return SPAM if draw < (self.reported if truth == SPAM else self.junked) else None


OFFICES = {
    "usual": Office(0.3, 0.5),
    "one-person": Office(0.3, 0.5, people=1),
    "keen": Office(1, 0.9),
    "lazy": Office(0.1, 0.2),
    "careless": Office(0.3, 0.5, 0.01),
    "silent": Office(0, 0),
}


def is_time_for_a_pass(number: int) -> bool:
    """Whether a Gibbs pass follows the stream's message of that number, counted from 1."""
    return number % (PASS_INTERVAL if number <= LONG_STREAM else LONG_PASS_INTERVAL) == 0
