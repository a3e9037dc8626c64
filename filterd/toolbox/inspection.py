"""Measures how much each word, and each of the model's fields, says about a message's label."""

from collections import Counter
from math import log

import msgspec
import numpy as np
from scipy.special import log_softmax

from filterd.config.schema import ClassifierConfig
from filterd.engine import InMemoryClassifier
from filterd.model.arrays import Floats
from filterd.model.information import entropy, shares
from filterd.toolbox.dataset import Lessons, distinct, split
from filterd.toolbox.selection import rank
from filterd.toolbox.words import fielded_words

MIN_HELD_OUT = 10
MAX_HELD_OUT = 2000
# A field's evidence is tried at each of these weights. At 0, only the prior is left.
WEIGHTS = (0, *2 ** np.arange(-4, 4.1, 0.5))


class Word(msgspec.Struct, frozen=True):
    """A word, its information gain in bits, how many messages hold it, and the label that it points to."""

    word: str
    field: str
    gain: float
    messages: int
    label: str


class Inspection(msgspec.Struct, frozen=True):
    """`entropy` is H(label), in bits. `remaining` is H(label | field), and empty if there are too few lessons."""

    lessons: dict[str, int]
    entropy: float
    remaining: dict[str, float]
    words: list[Word]


def inspect(config: ClassifierConfig, lessons: Lessons, top: int, seed: int) -> Inspection:
    sizes = Counter(label for label, _ in distinct(lessons))
    return Inspection(
        lessons={label: sizes[label] for label in config.labels},
        entropy=float(entropy(list(sizes.values()))),
        remaining=remaining_entropy(config, lessons, seed),
        words=[
            Word(word, field, gain, messages, label)
            for (field, word), gain, messages, label in rank(lessons, fielded_words, top)
            if gain > 0
        ],
    )


def remaining_entropy(config: ClassifierConfig, lessons: Lessons, seed: int) -> dict[str, float]:
    """H(label | field), estimated from above: the cross entropy of that field's evidence on held-out lessons.

    Counted on the lessons themselves it would be 0, since nearly every subject occurs once.
    """
    held = min(0.2, MAX_HELD_OUT / max(1, len(lessons)))
    train, dev, test = split(lessons, (1 - 2 * held, held, held), seed)
    if min(len(dev), len(test)) < MIN_HELD_OUT:
        return {}
    model = InMemoryClassifier(config)
    model.learn_all(train)
    sizes = model.classifier.sizes
    log_priors = np.log(shares([sizes[label] + 1 for label in config.labels]))[:, None]

    def losses(part: Lessons) -> Floats:
        """The cross entropy in bits, by weight and field."""
        evidence = np.array([model.classifier.bayes.evidence(model.read(message.excerpt)) for _, message in part])
        truths = np.arange(len(part)), [config.labels.index(label) for label, _ in part]
        nats = [-log_softmax(log_priors + weight * evidence, 1)[truths].mean(0) for weight in WEIGHTS]
        return np.array(nats, np.float64) / log(2)

    # Cross-validation: each part is measured at the weights that were best on the other.
    first, second = losses(dev), losses(test)
    fields = np.arange(first.shape[1])
    bits = (first[second.argmin(0), fields] + second[first.argmin(0), fields]) / 2
    ceiling = entropy(list(Counter(label for label, _ in (*train, *dev, *test)).values()))
    return dict(zip(model.classifier.recipe.fields, np.minimum(bits, ceiling).tolist(), strict=True))
