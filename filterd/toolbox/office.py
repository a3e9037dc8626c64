"""Simulates an office: an admin teaches the first mail as folders, and then people move some of what is misfiled."""

from typing import NamedTuple

from filterd.config.values import HAM, SPAM

FOLDERS = 500
# In messages: the time until a person moves one, and between Gibbs passes, which are rarer once the stream is long.
DELAY, PASS_INTERVAL, LONG_STREAM, LONG_PASS_INTERVAL = 50, 500, 6000, 2000


class Office(NamedTuple):
    """Shares: of missed spam that is reported, of flagged ham that is rescued, and of other ham that is junked."""

    reported: float
    rescued: float
    junked: float = 0
    people: int = 20

    def recipient(self, number: int) -> str:
        return f"person{number % self.people}@example.org"

    def move(self, truth: str, is_flagged: bool, luck: float) -> str | None:
        """The label that its recipient gives a message, if any. `luck` is a random number from 0 to 1.

        >>> [OFFICES["usual"].move(SPAM, False, luck) for luck in (0.2, 0.4)]
        ['spam', None]
        """
        if is_flagged:
            return HAM if truth == HAM and luck < self.rescued else None
        return SPAM if luck < (self.reported if truth == SPAM else self.junked) else None


OFFICES = {
    "usual": Office(0.3, 0.5),
    "one-person": Office(0.3, 0.5, people=1),
    "keen": Office(1, 0.9),
    "lazy": Office(0.1, 0.2),
    "careless": Office(0.3, 0.5, 0.01),
    "silent": Office(0, 0),
}


def is_time_for_a_pass(number: int) -> bool:
    """After the stream's message of that number, counted from 1."""
    return number % (PASS_INTERVAL if number <= LONG_STREAM else LONG_PASS_INTERVAL) == 0
