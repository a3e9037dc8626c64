from math import log

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from filterd.model.arrays import softmax
from filterd.model.bayes import Increment, NaiveBayes, Weights, initial_weights, slot_bits
from tests.model.samples import BITS, SMOOTHING, accuracy, lessons_for, sample_of

fields = st.lists(st.integers(0, 40), max_size=12)
samples = st.builds(sample_of, fields, fields)
ledgers = st.lists(st.tuples(st.integers(0, 2), samples), max_size=12)


def untaught(labels: int = 2) -> NaiveBayes:
    return NaiveBayes(labels, BITS, SMOOTHING, initial_weights([0.85] * 2, labels))


def teach(model: NaiveBayes, lessons) -> list[Increment]:
    increments = []
    for label, sample in lessons:
        increments.append(model.increment(sample, label))
        model.add(sample.distinct(), increments[-1])
    return increments


def test_scores_follow_the_documented_formula():
    model = NaiveBayes(2, BITS, SMOOTHING, Weights((2.0, 1.0), (0.0, 0.25)))
    model.counts[[3, 4, -1]] = [[0, 600], [100, 1000], [1900, 3900]]
    pseudocount = SMOOTHING * 30_000 * 310**-0.75
    # Spam's counts are halved: (1900 + 100) / (3900 + 100).
    ratios = log((300 + pseudocount) / pseudocount) + log((500 + pseudocount) / (100 + pseudocount))
    damped = ratios * (1 - 1 / 2) * (3 + 10) ** -0.75
    evidence = damped / (1 + (2 * damped / 1.4) ** 2) ** 0.25
    assert model.scores(sample_of([3, 4, 5], [])) == pytest.approx([-2 * evidence, 2 * evidence + 0.25], rel=1e-5)


@given(samples)
def test_an_untaught_model_has_no_opinion(sample):
    assert untaught(3).scores(sample).tolist() == [0, 0, 0]


def test_an_empty_sample_scores_the_bias_and_teaches_nothing():
    model = NaiveBayes(2, BITS, SMOOTHING, Weights((1.0, 1.0), (0.25, -0.25)))
    teach(model, lessons_for(2, 20))
    assert model.scores(sample_of([], [])).tolist() == [0.25, -0.25]
    assert model.increment(sample_of([], []), 1) == Increment(1, 0, 0)


@given(ledgers, samples)
def test_token_scores_and_bias_add_up_to_the_scores(lessons, sample):
    model = NaiveBayes(3, BITS, SMOOTHING, Weights((1.5, 0.3), (0.1, 0.0, -0.2)))
    teach(model, lessons)
    shares = model.token_scores(sample)
    assert shares.shape == (len(sample.slots), 3)
    assert shares.sum(0) + model.weights.bias == pytest.approx(model.scores(sample), abs=1e-4)


@given(ledgers, st.randoms())
def test_lessons_are_undone_exactly_in_any_order(lessons, random):
    model = untaught(3)
    taught = list(zip(lessons, teach(model, lessons), strict=True))
    random.shuffle(taught)
    for (_, sample), increment in taught:
        model.subtract(sample.distinct(), increment)
    assert not model.counts.any()


def test_a_slot_in_two_fields_is_counted_once():
    model, sample = untaught(), sample_of([7, 9], [2, 7])
    assert sample.distinct().tolist() == [2, 7, 9]
    model.add(sample.slots, Increment(1, 20, 5))
    assert model.counts[[2, 7, 9], 1].tolist() == [5, 5, 5]


def test_a_lesson_counts_as_much_as_it_surprises_up_to_a_cap():
    model = untaught()
    teach(model, lessons_for(2, 400))
    plain_spam = sample_of(range(100, 140), [])
    assert model.increment(plain_spam, 1).mass < model.increment(plain_spam, 0).mass / 4
    assert model.increment(plain_spam, 0) == untaught().increment(plain_spam, 0)


def test_a_lesson_that_hardly_surprises_counts_for_nothing():
    model, plain_spam = untaught(), sample_of(range(100, 200), range(300, 400))
    model.counts[100:400, 1] = model.counts[-1] = 100_000
    assert model.increment(plain_spam, 1) == Increment(1, 0, 0)


def test_a_label_with_more_mass_is_expected_more():
    model, unseen = untaught(), sample_of(range(50), [])
    model.counts[-1] = [9_900, 159_900]
    assert model.increment(unseen, 1).surprise == pytest.approx(1 / (1 + 4))
    assert model.increment(unseen, 0).surprise == 0.4


def test_one_lesson_turns_a_near_copy():
    model = untaught()
    teach(model, lessons_for(2, 1000))
    near_copy = sample_of(range(3010, 3110), range(3505, 3555))
    assert softmax(model.scores(near_copy))[1] == 0.5
    teach(model, [(1, sample_of(range(3000, 3100), range(3500, 3550)))])
    assert softmax(model.scores(near_copy))[1] > 0.95


def test_a_few_wrong_lessons_do_little_harm():
    model, held_out = untaught(), lessons_for(2, 400, seed=1)
    teach(model, lessons_for(2, 600))
    before = accuracy(model, held_out)
    teach(model, [(1 - label, sample) for label, sample in lessons_for(2, 5, seed=2)])
    assert accuracy(model, held_out) > before - 0.02 > 0.9


def test_lessons_of_one_label_go_on_counting_until_another_is_taught():
    increments = teach(untaught(), [lesson for lesson in lessons_for(2, 600) if lesson[0] == 0])
    assert all(increment.mass > 100 for increment in increments)


def test_labels_without_lessons_are_not_chosen():
    model = untaught(7)
    teach(model, lessons_for(2, 400))
    assert accuracy(model, lessons_for(2, 200, seed=1)) > 0.9


@pytest.mark.parametrize("labels", [2, 1000])
def test_a_million_of_the_largest_lessons_fit(labels):
    model, sample = untaught(labels), sample_of([1], [])
    increment = model.increment(sample, 0)
    assert 1_000_000 * max(increment.mass, increment.step) < 2**32
    model.counts[[1, -1], 0] = 2**32 - 1
    assert np.isfinite(model.scores(sample)).all()


def test_counts_and_weights_are_the_whole_state():
    model, copy, (_, sample) = untaught(), untaught(), lessons_for(2, 1)[0]
    teach(model, lessons_for(2, 50))
    model.weights = Weights((1.25, 0.1), (0.2, -0.2))
    copy.scores(sample)
    for label in range(2):
        copy.counts[:, label] = model.counts[:, label]
    copy.weights = msgspec.json.decode(msgspec.json.encode(model.weights), type=Weights)
    assert copy.scores(sample).tolist() == model.scores(sample).tolist()


@pytest.mark.parametrize("labels", [2, 11, 12, 20, 77, 1000])
def test_counts_stay_under_48_megabytes(labels):
    assert 4 * labels * 2 ** slot_bits(labels) <= 48e6
