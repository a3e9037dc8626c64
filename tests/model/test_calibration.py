import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from filterd.model.bayes import Weights
from filterd.model.calibration import SCORES, THRESHOLD_LOG_ODDS, calibrate, histogram, no_deliveries

NO_LESSONS = np.zeros((2, len(SCORES)))


def site(ham, spam, shift=0):
    """Ham scores around −3 and spam around 3, both with a spread of 1.6."""
    rng = np.random.default_rng(0)
    return [rng.normal(mean + shift, 1.6, size) for mean, size in ((-3, ham), (3, spam))]


def counted(scores):
    return histogram(scores, np.ones(len(scores)))


def ham_flagged(calibration, shift=0):
    return norm.sf(calibration.threshold, shift - 3, 1.6)


@pytest.mark.parametrize(("ham", "spam"), [(9000, 1000), (5000, 5000), (1500, 8500)])
@pytest.mark.parametrize("shift", [-1, 0, 0.5])
def test_folders_put_the_threshold_near_one_ham_in_a_thousand(ham, spam, shift):
    calibration = calibrate(np.array([*map(counted, site(ham, spam, shift))]), no_deliveries())
    assert 0.0004 < ham_flagged(calibration, shift) < 0.003


@pytest.mark.parametrize("shift", [-1, 0.5])
def test_so_do_reports_of_a_third_of_the_missed_spam(shift):
    ham, spam = site(12_000, 6000, shift)
    (missed, caught), (passed, flagged) = ((each[each < 2], each[each >= 2]) for each in (spam, ham))
    inbox = counted(passed) + counted(missed) - counted(missed[::3]), counted(missed[::3])
    junk = counted(caught) + counted(flagged[1::2]), counted(flagged[::2])
    assert 0.0004 < ham_flagged(calibrate(NO_LESSONS, np.array([inbox, junk])), shift) < 0.003


def test_misfiled_lessons_hardly_move_the_threshold():
    ham, spam = site(2000, 2000)
    clean = calibrate(np.array([counted(ham), counted(spam)]), no_deliveries())
    misfiled = calibrate(
        np.array([counted([*ham[40:], *spam[:40]]), counted([*spam[40:], *ham[:40]])]), no_deliveries()
    )
    assert misfiled.threshold == pytest.approx(clean.threshold, abs=0.4)


@given(st.lists(st.tuples(st.integers(0, 5), st.floats(-50, 50), st.integers(0, 10**6)), max_size=8))
def test_any_evidence_gives_weights_that_put_the_threshold_at_95_percent(piles):
    evidence = np.zeros((6, len(SCORES)))
    for kind, score, number in piles:
        evidence[kind] += histogram([score], [number])
    calibration = calibrate(evidence[:2], evidence[2:].reshape(2, 2, -1))
    [weight], (_, bias) = calibration.applied_to(Weights((1.0,), (0, 0)))
    assert weight > 0
    assert weight * calibration.threshold + bias == pytest.approx(THRESHOLD_LOG_ODDS)
    assert calibration.raw_score(weight * 0.7 + bias) == pytest.approx(0.7)
