from itertools import product

import numpy as np
import pytest
from scipy.special import betaln, expit, logsumexp

from filterd.model.belief import PRIOR_RIGHT, PRIOR_WRONG
from filterd.model.calibration import TYPICAL_RATE
from filterd.model.spam_gibbs.sampler import (
    NO_INBOX,
    SHRINKAGE,
    SITE_LOG_PRIOR,
    SITE_RATES,
    MessageTable,
    ReportTable,
    run_chain,
)

# Two inboxes and a Junk folder. Message 0 has two reports, and message 6 was rescued.
MESSAGES = MessageTable(
    log_odds=np.array([-2.0, 0.5, 1.0, -4.0, 0.0, 2.0, 3.0]),
    inbox=np.array([0, 0, 0, 1, 1, 1, NO_INBOX]),
    is_reported=np.array([True, False, False, True, False, False, False]),
)
REPORTS = ReportTable(
    np.array([0, 0, 3, 6]), author=np.array([0, 1, 1, 1]), is_spam=np.array([True, True, True, False])
)
# These messages share one token, whose chance of being in spam has a Beta(1, 1) prior.
COUNTED = (1, 2, 4)


class NoCounts:
    messages = ()


class SharedToken:
    messages = COUNTED

    def __init__(self):
        self.labels = {}

    def take_out(self, message):
        self.labels.pop(message, None)
        spam = sum(self.labels.values())
        return MESSAGES.log_odds[message] + np.log((spam + 1) / (len(self.labels) - spam + 1))

    def put_back(self, message, is_spam):
        self.labels[message] = is_spam


def exact_posterior(counted):
    """Sums the joint probability over every labelling and site rate, with the other unknowns integrated out."""
    log_joints, values = [], []
    for labels, (site, log_prior) in product(product((0, 1), repeat=7), zip(SITE_RATES, SITE_LOG_PRIOR, strict=True)):
        is_spam = np.array(labels, bool)
        log_joint, spam = log_prior + MESSAGES.log_odds[is_spam].sum(), is_spam[list(counted)].sum()
        log_joint += betaln(spam + 1, len(counted) - spam + 1)
        log_joint += np.log(expit(TYPICAL_RATE)) * (MESSAGES.is_reported & ~is_spam).sum()
        means = []
        for inbox in 0, 1:
            reported = MESSAGES.is_reported[is_spam & (MESSAGES.inbox == inbox)]
            hits, misses = SHRINKAGE * site, SHRINKAGE * (1 - site)
            log_joint += betaln(hits + reported.sum(), misses + (~reported).sum()) - betaln(hits, misses)
            means.append((hits + reported.sum()) / (SHRINKAGE + len(reported)))
        for author in 0, 1:
            is_true = (is_spam[REPORTS.message] == REPORTS.is_spam)[REPORTS.author == author]
            log_joint += betaln(PRIOR_RIGHT + is_true.sum(), PRIOR_WRONG + (~is_true).sum())
            means.append((PRIOR_RIGHT + is_true.sum()) / (PRIOR_RIGHT + PRIOR_WRONG + len(is_true)))
        log_joints.append(log_joint)
        values.append([*labels, site, *means])
    return np.exp(log_joints - logsumexp(log_joints)) @ np.array(values)


@pytest.mark.parametrize("counts", [NoCounts(), SharedToken()], ids=["fixed scores", "labels in the counts"])
def test_labels_rates_and_reliabilities_match_the_enumerated_posterior(counts):
    found = run_chain(MESSAGES, REPORTS, 2, counts, np.random.default_rng(0), burn_in=50, sweeps=12_000)
    assert np.hstack(found) == pytest.approx(exact_posterior(counts.messages), abs=0.03)


def test_it_finds_the_report_rate_and_an_inbox_that_nobody_reads():
    rng, size = np.random.default_rng(0), 20_000
    log_odds, inbox = rng.normal(-2, 2, size), np.arange(size) % 10
    is_reported = (rng.random(size) < expit(log_odds)) & (rng.random(size) < 0.4) & (inbox != 9)
    reported = np.flatnonzero(is_reported)
    reports = ReportTable(reported, inbox[reported], np.ones(len(reported), bool))
    found = run_chain(MessageTable(log_odds, inbox, is_reported), reports, 10, NoCounts(), rng)
    # It errs low, which is the safe side, since it doubts the reports of what looks like ham.
    assert 0.3 < found.report_rates[:9].mean() < 0.42
    assert found.report_rates[9] < 0.03
