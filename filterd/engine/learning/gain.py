"""What a refit or the pool gained: the same lessons judged by two models, each lesson without its own counts."""

from collections.abc import Mapping

import numpy as np

from filterd.engine.scoring.classifier import Classifier
from filterd.model.bayes import Sample, softmax
from filterd.store.counts import Fitness
from filterd.store.history import LEAST_CHANCE

LESSONS_JUDGED = 400


def fitness(classifier: Classifier, lessons: Mapping[str, tuple[str, Sample]], with_guesses: bool = True) -> Fitness:
    """`lessons` are labels and samples, by id. The counts end as they began."""
    wrong = bits = 0.0
    for id, (label, sample) in lessons.items():
        with classifier.leaving_out(id, sample):
            chances = softmax(classifier.counted_scores(sample, with_guesses))
        truth = classifier.recipe.labels.index(label)
        wrong += chances.argmax() != truth
        bits -= np.log2(max(chances[truth], LEAST_CHANCE))
    return Fitness(float(wrong / len(lessons)), float(bits / len(lessons)))
