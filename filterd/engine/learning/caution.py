"""Where people report spam and seldom correct ham, a refit makes the spam classifier less sure of itself.

Its lessons then cannot show how often today's ham would be flagged. Caution scales every score alike, so it changes
which mail is `unsure`, and never the likelier label. docs/model.md gives the reasons.
"""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from filterd.config.schema import ClassifierConfig, SpamConfig
from filterd.config.values import HAM, SPAM
from filterd.engine.scoring.classifier import Classifier
from filterd.model.bayes import Increment, Sample, Weights
from filterd.store.ledger import LabelledExcerpt

# People who correct ham at all correct far less of it than of spam, so a correction of ham answers for several.
HAM_ANSWERS_FOR = 8
LEAST_HAM_MASS = 10
CAUTION = 5
MIN_CONFIDENCE = 0.42
SITTING = 3600


def fit_with_caution(
    config: ClassifierConfig, number: int, labels: dict[str, str], sample: Callable[[str], Sample]
) -> tuple[Classifier, dict[str, Increment]]:
    """As `Classifier.fitted`, from `labels` in the order of teaching."""
    classifier, increments = Classifier.fitted(config, number, labels, sample)
    if isinstance(config, SpamConfig):
        factor = confidence((label, increments[id].surprise) for id, label in labels.items())
        weights = Weights(*(tuple(factor * each for each in part) for part in classifier.bayes.weights))
        classifier.bayes.weights, classifier.generation = weights, replace(classifier.generation, weights=weights)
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
    """
    mass, unanswered = {HAM: 0.0, SPAM: 0.0}, 0.0
    for label, surprise in lessons:
        mass[label] += surprise
        unanswered = max(0, unanswered + (surprise if label == SPAM else -HAM_ANSWERS_FOR * surprise))
    # Spam that is taught after much ham is unanswered too, but it only catches up.
    lead = max(0, min(unanswered, mass[SPAM] - mass[HAM]))
    doubt: float = (CAUTION * lead / max(mass[HAM], LEAST_HAM_MASS) ** 1.5) ** 4
    return 1 - (1 - MIN_CONFIDENCE) * doubt / (1 + doubt)
