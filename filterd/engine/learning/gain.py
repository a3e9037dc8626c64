"""What a refit gained: the same lessons judged by the model before and after it, each without its own counts."""

from collections.abc import Mapping, Sequence

import numpy as np

from filterd.engine.scoring.classifier import Classifier
from filterd.model.bayes import Increment, Sample, softmax
from filterd.store.counts import Fitness
from filterd.store.history import LEAST_CHANCE

LESSONS_JUDGED = 400


def fitness(
    classifier: Classifier, increments: Mapping[str, Increment], lessons: Sequence[tuple[str, str, Sample]]
) -> Fitness:
    """`lessons` are ids, labels and samples. The counts end as they began."""
    wrong = bits = 0.0
    for id, label, sample in lessons:
        own = increments.get(id, Increment(0, 0, 0))
        classifier.bayes.subtract(sample.slots, own)
        chances, truth = softmax(classifier.lesson_scores(sample)), classifier.recipe.labels.index(label)
        classifier.bayes.add(sample.slots, own)
        wrong += chances.argmax() != truth
        bits -= np.log2(max(chances[truth], LEAST_CHANCE))
    return Fitness(float(wrong / len(lessons)), float(bits / len(lessons)))
