"""Where people report spam and seldom correct ham, a refit makes the spam classifier less sure of itself.

Its lessons then cannot show how often today's ham would be flagged. Caution scales every score alike, so it changes
which mail is `unsure`, and never the likelier label. docs/model.md gives the reasons.
"""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from filterd.config.schema import ClassifierConfig, SpamConfig
from filterd.config.values import SPAM
from filterd.engine.scoring.classifier import Classifier
from filterd.model.bayes import Increment, Sample, Weights
from filterd.store.ledger import LabelledExcerpt

# People who correct ham at all correct far less of it than of spam, so a correction of ham answers for several.
HAM_ANSWERS_FOR, HAM_REFRESHES_FOR = 8, 24
LEAST_HAM_MASS = 10
CAUTION = 5
MIN_CONFIDENCE = 0.42
# However much ham was taught, it goes stale. That calls for less caution than too little ham does, but sooner.
STALE_CONFIDENCE, STALE_SHARE = 0.55, 0.25
SITTING = 3600


def fit_with_caution(
    config: ClassifierConfig, number: int, labels: dict[str, str], sample: Callable[[str], Sample]
) -> tuple[Classifier, dict[str, Increment]]:
    """As `Classifier.fitted`, from `labels` in the order of teaching."""
    classifier, increments = Classifier.fitted(config, number, labels, sample)
    if isinstance(config, SpamConfig):
        factor = confidence((label, increments[id].surprise) for id, label in labels.items())
        weights = Weights(*(tuple(factor * each for each in part) for part in classifier.bayes.weights))
        classifier.bayes.weights = weights
        classifier.generation = replace(classifier.generation, weights=weights, confidence=factor)
    return classifier, increments


def in_order_of_teaching(lessons: Mapping[str, LabelledExcerpt]) -> list[str]:
    """Their ids. Folders that were taught in one sitting are mixed, since which came first says nothing of people."""
    times, sitting = {}, -SITTING - 1.0
    for id, lesson in sorted(lessons.items(), key=lambda item: item[1].time):
        if lesson.rank == "bulk" and lesson.time > sitting + SITTING:
            sitting = lesson.time
        times[id] = sitting if lesson.rank == "bulk" else lesson.time
    return sorted(times, key=lambda id: (times[id], id))


def confidence(lessons: Iterable[tuple[str, float]]) -> float:
    """From each lesson's label and surprise, oldest first. It falls as spam goes on learning and ham does not.

    >>> ham, spam = [("ham", 0.25)], [("spam", 0.25)]
    >>> [round(confidence(40 * ham + reports * spam), 2) for reports in (40, 60, 200)]
    [1.0, 0.84, 0.42]
    >>> confidence(40 * (5 * spam + ham))
    1.0
    >>> [round(confidence(160 * (spam + ham) + reports * spam), 2) for reports in (10, 40, 100)]
    [1.0, 0.78, 0.56]
    """
    ham = spam = unanswered = staleness = 0.0
    is_past_first_spam = False  # The first run of spam is a Junk folder, and no sign that time has passed.
    for label, surprise in lessons:
        if label == SPAM:
            spam += surprise
            unanswered += surprise
            staleness += surprise * is_past_first_spam
        else:
            ham += surprise
            unanswered = max(0, unanswered - HAM_ANSWERS_FOR * surprise)
            staleness = max(0, staleness - HAM_REFRESHES_FOR * surprise)
            is_past_first_spam = spam > 0
    # Spam that is taught after much ham is unanswered too, but it only catches up.
    lead = max(0, min(unanswered, spam - ham))
    return min(
        _falling_to(MIN_CONFIDENCE, CAUTION * lead / max(ham, LEAST_HAM_MASS) ** 1.5),
        _falling_to(STALE_CONFIDENCE, min(staleness, lead) / max(STALE_SHARE * ham, LEAST_HAM_MASS)),
    )


def _falling_to(floor: float, doubt: float) -> float:
    """From 1, and half of the way where `doubt` is 1."""
    return floor + (1 - floor) / (1 + doubt**4)
