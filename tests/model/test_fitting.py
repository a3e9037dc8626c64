import numpy as np
import pytest

from filterd.model.arrays import softmax
from filterd.model.bayes import NaiveBayes, initial_weights
from filterd.model.fitting import fit
from tests.model.samples import BITS, SMOOTHING, accuracy, lessons_for, sample_of


def fitted(lessons, labels=2):
    return fit(lessons, labels, [0.85] * 2, BITS, SMOOTHING)[:2]


def test_the_counts_are_the_sum_of_the_increments():
    lessons = lessons_for(3, 300)
    model, increments = fitted(lessons, 3)
    assert model.counts.any()
    for (label, sample), increment in zip(lessons, increments, strict=True):
        assert increment.label == label
        model.subtract(sample.distinct(), increment)
    assert not model.counts.any()


def test_a_lesson_that_only_came_early_is_judged_again():
    lessons = lessons_for(2, 400)
    _, increments = fitted(lessons)
    label, sample = lessons[0]
    untaught = NaiveBayes(2, BITS, SMOOTHING, initial_weights([0.85] * 2, 2))
    assert increments[0].surprise < untaught.increment(sample, label).surprise


def test_a_refit_is_repeatable():
    first, second = fitted(lessons_for(2, 200)), fitted(lessons_for(2, 200))
    assert (first[0].weights, first[1]) == (second[0].weights, second[1])


@pytest.mark.parametrize("labels", [2, 8])
def test_the_telling_field_gains_weight_and_confidence_is_earned(labels):
    model, _ = fitted(lessons_for(labels, 3000), labels)
    telling, noise = model.weights.fields
    assert telling > 4 * noise > 0
    held_out = lessons_for(labels, 1000, seed=1)
    confidence = np.mean([softmax(model.scores(sample)).max() for _, sample in held_out])
    assert 0.9 < confidence <= accuracy(model, held_out)


def test_a_label_gains_no_bias_from_being_taught_more():
    lessons = lessons_for(2, 4000, telling=3)
    model, _ = fitted([lesson for number, lesson in enumerate(lessons) if lesson[0] == 1 or number % 8 == 0])
    ham, spam = model.weights.bias
    assert spam - ham < 0.1


@pytest.mark.parametrize("count", [0, 1, 100])
def test_weights_wait_for_a_second_label(count):
    model, increments = fitted([(0, sample) for _, sample in lessons_for(2, count)])
    assert model.weights == initial_weights([0.85] * 2, 2)
    assert len(increments) == count


def test_contradictory_and_empty_lessons_leave_no_confidence():
    same = sample_of(range(50), [])
    model, _ = fitted([(0, same), (1, same), (1, sample_of([], [])), (0, sample_of([], []))] * 100)
    assert softmax(model.scores(same)) == pytest.approx([0.5, 0.5], abs=0.1)


def test_labels_without_lessons_get_little_probability():
    model, _ = fitted(lessons_for(2, 600), 6)
    assert np.mean([softmax(model.scores(sample))[2:].sum() for _, sample in lessons_for(2, 100, seed=1)]) < 0.1
