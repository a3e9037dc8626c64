"""The spam classifier's Gibbs pass: guesses the labels of new mail from the model and from what people did, and counts
those guesses lightly beside the lessons.

Only new mail is read and scored. It changes nothing that it is given. docs/learning.md gives the reasons.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import exp, nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from filterd.model import silence
from filterd.model.absorbed import ROW, Absorbed, Caps, digest, ids_of, sketch
from filterd.model.bayes import MAX_SURPRISE, MIN_SURPRISE, Floats, Increment, NaiveBayes, Sample, mass_and_step
from filterd.model.belief import CERTAIN, sign
from filterd.model.calibration import Calibration, calibrate, histogram
from filterd.model.guesses import Guesses
from filterd.model.layer import chosen_slots
from filterd.model.silence import NO_INBOX, Messages, Posterior, Reports

# What a guess counts beside a lesson, where every mistake would have been reported.
GUESS_WEIGHT = 0.2
# Taken off a guess's log-odds of spam, since ham that is learned as spam does more harm than the reverse.
HAM_LEAN = 1
# A mailbox whose report rate is under this share of the site's is taken to be unread.
UNREAD_SHARE = 0.4
# Within these log-odds a message is doubtful: other draws can sway it, so it is scored again in each sweep.
DOUBTFUL_LOG_ODDS = 3
# A mailbox has a say on doubtful mail once its owner has corrected something, or it has had so many varied messages.
KNOWN_MAILBOX = 15
# Guesses fade to 1/e while so many later ones are made.
MEMORY = 8000
MESSAGES_A_CHAIN = 2000
SKETCHED_FIELD = "bigram"


class Delivery(NamedTuple):
    """A message that went where its `score` sent it, so that somebody could have moved it."""

    score: float
    is_flagged: bool
    mailbox: str
    sender: str


class NewMessage(NamedTuple):
    """With no delivery it has no silence, and teaches nothing: a guess that nobody could correct confirms itself."""

    id: str
    delivery: Delivery | None


class Guessed(NamedTuple):
    """`report_rate` is the share that people reported of the `missed` spam, as far as that can be estimated.

    `weight` is the mean weight of the pool's messages, from 0 to 1.
    """

    guesses: Guesses
    absorbed: Absorbed
    missed: float
    report_rate: float | None
    weight: float


def guess(
    model: NaiveBayes,
    calibration: Calibration,
    held_out: Floats,
    absorbed: Absorbed,
    new: Sequence[NewMessage],
    *,
    lessons: Mapping[str, Increment],
    sample_of: Callable[[str], Sample],
    fields: Sequence[str],
    seed: int,
    progress: Callable[[float], None] = lambda _: None,
) -> Guessed:
    """`model` has the raw weights, and any guesses so far. `held_out` is the histogram of the lessons' scores.

    `sample_of` must know the new mail, and the absorbed mail that has both a guess and a lesson.
    """
    rows = np.concatenate([absorbed, np.zeros(len(new), ROW)])
    rows["score"][len(absorbed) :] = nan
    this_pass, caps = _Pass(model, calibration, rows, lessons, np.random.default_rng(seed)), Caps(rows)
    for at, id in enumerate(ids_of(absorbed)):
        if id in lessons and rows["step"][at]:
            this_pass.take_out(at, sample_of(id))
    sketched = np.isin(fields, SKETCHED_FIELD)
    for start in range(0, len(new) or 1, MESSAGES_A_CHAIN):
        samples = {}
        for at, message in enumerate(new[start : start + MESSAGES_A_CHAIN], len(absorbed) + start):
            row = rows[at]
            row["id"] = message.id
            if delivery := message.delivery:
                row["score"], row["is_flagged"] = delivery.score, delivery.is_flagged
                row["mailbox"], row["sender"] = digest(delivery.mailbox), digest(delivery.sender)
                sample = sample_of(message.id)
                row["sketch"] = sketch(chosen_slots(sample, sketched))
                row["is_admitted"] = caps.admit(int(row["sender"]), row["sketch"])
                if row["is_admitted"] and message.id not in lessons:
                    samples[at] = sample
        this_pass.absorb(samples)
        progress(min(1, (start + MESSAGES_A_CHAIN) / (len(new) or 1)))
    return this_pass.result(held_out)


class _Pass:
    """It is also the sampler's `TokenCounts`, in which the doubtful ones among the new messages take part."""

    _posterior: Posterior
    _reports: Reports
    _mailboxes: NDArray[np.intp]
    _is_overruled: NDArray[np.bool_]
    _is_corrected: NDArray[np.bool_]

    def __init__(
        self,
        model: NaiveBayes,
        calibration: Calibration,
        rows: Absorbed,
        lessons: Mapping[str, Increment],
        rng: np.random.Generator,
    ) -> None:
        self._counts = np.zeros(model.counts.shape, np.float32) if model.guesses is None else model.guesses.copy()
        self._model = model.with_guesses(self._counts)
        self._calibration, self._rows, self._lessons, self._rng = calibration, rows, lessons, rng
        self._samples: Mapping[int, Sample] = {}
        self._expected = 0.5
        self.messages: list[int] = []

    def absorb(self, samples: Mapping[int, Sample]) -> None:
        """Runs a chain over the whole pool, and then counts a guess for each of these new messages, by its row."""
        self._samples, fading = samples, exp(-len(samples) / MEMORY)
        for faded in self._counts, self._rows["mass"], self._rows["step"]:
            faded *= fading
        messages = self._read_pool()
        for at in samples:
            messages.log_odds[at] = self.take_out(at)
        self.messages = [at for at in samples if abs(messages.log_odds[at]) < DOUBTFUL_LOG_ODDS]
        self._posterior = silence.run_chain(
            messages, self._reports, self._mailboxes.max(initial=0) + 1, self, self._rng
        )
        for at in self.messages:
            self._remove(at, samples[at])
        targets, weights = expit(logit(self._posterior.p_spam.clip(0, 1)) - HAM_LEAN), self._weights()
        weights[self.messages] *= self._are_known()[self.messages]
        for at in self._rng.permutation(list(samples)).tolist():
            self.take_out(at)
            self._count(at, targets[at], weights[at])

    def take_out(self, message: int, sample: Sample | None = None) -> float:
        sample = sample or self._samples[message]
        self._remove(message, sample)
        evidence = self._model.evidence(sample)
        self._expected = self._model.expectations(evidence)[1]
        return float(self._calibration.log_odds((evidence[1] - evidence[0]).dot(self._model.weights.fields)))

    def put_back(self, message: int, is_spam: bool) -> None:
        self._count(message, is_spam, 1)

    def result(self, held_out: Floats) -> Guessed:
        rows, posterior, reports = self._rows, self._posterior, self._reports
        # A correction counts for the calibration as far as its most reliable author can be trusted.
        moved = self._is_overruled.astype(np.float64)
        against = reports.is_spam != rows["is_flagged"][reports.message]
        np.maximum.at(moved, reports.message[against], posterior.reliabilities[reports.author[against]])
        inbox, junk = (rows["is_admitted"] & (rows["is_flagged"] == flagged) for flagged in (False, True))
        deliveries = np.array(
            [[histogram(rows["score"][each], share[each]) for share in (1 - moved, moved)] for each in (inbox, junk)]
        )
        missed, reported = (float(posterior.p_spam[each].sum()) for each in (inbox, inbox & (moved > 0)))
        guesses = Guesses(self._counts.clip(0), deliveries, calibrate(held_out, deliveries))
        weight = float(self._weights().mean()) if len(rows) else 0
        return Guessed(guesses, rows, missed, reported / missed if missed >= 1 else None, weight)

    def _read_pool(self) -> Messages:
        """Older messages keep the score that they had on arrival."""
        rows, delivered = self._rows, np.isfinite(self._rows["score"])
        log_odds = self._calibration.log_odds(np.nan_to_num(rows["score"].astype(np.float64)))
        self._mailboxes = np.unique(rows["mailbox"], return_inverse=True)[1]
        self._is_overruled = np.zeros(len(rows), bool)
        authors: dict[str, int] = {}
        said = []
        for at, (label, _, _, claims) in self._lessons_among(delivered):
            if not claims or claims.admin_decides:
                log_odds[at], self._is_overruled[at] = sign(label) * CERTAIN, label != rows["is_flagged"][at]
            for author, report in claims.reports.items() if claims else ():
                said.append((at, authors.setdefault(author, len(authors)), report.label))
        message, author_number, labels = np.array(said, np.intp).reshape(-1, 3).T
        self._reports = Reports(message, author_number, labels > 0)
        self._is_corrected = self._is_overruled.copy()
        self._is_corrected[message] = True
        is_reported = self._is_overruled.copy()
        is_reported[message[labels > 0]] = True
        return Messages(log_odds, np.where(delivered & ~rows["is_flagged"], self._mailboxes, NO_INBOX), is_reported)

    def _lessons_among(self, chosen: NDArray[np.bool_]) -> Iterator[tuple[int, Increment]]:
        for at, id in zip(np.flatnonzero(chosen).tolist(), ids_of(self._rows[chosen]), strict=True):
            if id in self._lessons:
                yield at, self._lessons[id]

    def _weights(self) -> Floats:
        """Silence says as much as its mailbox's owner would have reported."""
        rates = self._posterior.report_rates - UNREAD_SHARE * self._posterior.site_rate
        weights: Floats = np.sqrt(rates.clip(0))[self._mailboxes] * self._rows["is_admitted"]
        return weights

    def _are_known(self) -> NDArray[np.bool_]:
        """A new mailbox starts at the site's rate, so a spammer could otherwise use one to vouch for a campaign."""
        varied, corrected = (
            np.bincount(self._mailboxes, each) for each in (self._rows["is_admitted"], self._is_corrected)
        )
        are_known: NDArray[np.bool_] = ((varied >= KNOWN_MAILBOX) | (corrected > 0))[self._mailboxes]
        return are_known

    def _count(self, at: int, p_spam: float, weight: float) -> None:
        """Like a lesson, a guess counts as much as it surprises. The message must just have been taken out."""
        surprise = min(abs(p_spam - self._expected), MAX_SURPRISE / 2)
        if surprise >= MIN_SURPRISE:
            row, slots = self._rows[at], self._samples[at].slots
            row["label"] = p_spam > self._expected
            row["mass"], row["step"] = mass_and_step(GUESS_WEIGHT * weight * surprise, len(slots))
            self._add(slots, row["label"], row["mass"], row["step"])

    def _remove(self, at: int, sample: Sample) -> None:
        row = self._rows[at]
        if row["step"]:
            self._add(sample.slots, row["label"], -row["mass"], -row["step"])
            row["mass"] = row["step"] = 0

    def _add(self, slots: NDArray[np.uint32], label: int, mass: float, step: float) -> None:
        column = self._counts[:, label]
        column[slots.astype(np.intp)] += step
        column[-1] += mass
