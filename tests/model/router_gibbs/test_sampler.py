from itertools import product
from math import lgamma

import numpy as np
import pytest
from scipy.sparse import csr_array

from filterd.model.router_gibbs.sampler import FREE, Chain, GibbsSampler, anchored, chain_for, tempered

# A message of one token is a row of unit length, so its conditional is exactly that of the Dirichlet-multinomial.
TOKENS = np.array([0, 1, 2, 0, 0, 1, 2, 2])
ROWS = csr_array(np.eye(3, dtype=np.float32)[TOKENS])
SMOOTHING = 0.15


def exact_marginals(given, log_priors):
    """Sums the joint probability over every labelling of the free messages."""
    labels, alphas = log_priors.shape[1], SMOOTHING * np.bincount(TOKENS)
    marginals = np.zeros(log_priors.shape)
    for labelling in product(*(range(labels) if label == FREE else [label] for label in given)):
        one_hot = np.eye(labels)[list(labelling)]
        counts = one_hot.T @ ROWS.toarray() + alphas
        log_joint = sum(sum(map(lgamma, row)) - lgamma(row.sum()) for row in counts) + (one_hot * log_priors).sum()
        marginals += np.exp(log_joint) * one_hot
    return marginals / marginals.sum(1, keepdims=True)


@pytest.mark.parametrize(("labels", "lessons"), [(2, [0, 1, 1]), (3, [0, 1, 2])])
def test_frequencies_match_the_enumerated_posterior(labels, lessons):
    rng = np.random.default_rng(0)
    given = np.array(lessons + [FREE] * 5)
    log_priors = rng.normal(scale=0.5, size=(len(given), labels))
    chain = Chain(burn_in=20, samples=2500, blocks=5, lesson_weight=1)
    found = GibbsSampler(ROWS, labels, SMOOTHING).run(given, lambda logs, block: logs + log_priors[block], chain, rng)
    assert found == pytest.approx(exact_marginals(given, log_priors), abs=0.035)


def run(given, seed, temper=tempered, **chain):
    return GibbsSampler(ROWS, 2, SMOOTHING).run(
        np.array(given), temper, Chain(lesson_weight=3)._replace(**chain), np.random.default_rng(seed)
    )


def test_a_lesson_keeps_its_label_against_all_the_evidence():
    shares = run([0, 1, 1, 0, 1, FREE, FREE, FREE], 0, lambda logs, _: logs + np.array([50, 0]))
    assert shares.tolist() == [[3, 0], [0, 3], [0, 3], [3, 0], [0, 3], [1, 0], [1, 0], [1, 0]]


def test_a_seed_repeats_the_draws_and_another_changes_them():
    first, again, other = (run([0, 1] + [FREE] * 6, seed, lambda logs, _: logs, samples=50) for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_only_the_samples_after_burn_in_are_averaged():
    drawn = iter([0, 0, 0, 1, 1, 1, 0])
    shares = run(
        [0, 1] + [FREE] * 6, 0, lambda logs, _: logs + 50 * np.eye(2)[next(drawn)], burn_in=3, samples=4, blocks=1
    )
    assert shares[2:].tolist() == [[0.25, 0.75]] * 6


def test_the_anchor_decides_where_the_counts_cannot():
    rows, given = csr_array(np.ones((42, 1), np.float32)), np.array([0, 1] + [FREE] * 40)
    leanings = np.arange(42) % 2
    temper = anchored(np.eye(2, dtype=np.float32)[leanings], given == FREE)
    shares = GibbsSampler(rows, 2).run(given, temper, chain_for(2), np.random.default_rng(0))
    assert shares.argmax(1).tolist() == leanings.tolist()
