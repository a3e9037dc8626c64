"""How far a router trusts the pool, judged on lessons that neither model was taught.

Any held-out lessons get a finite blend. The fewer they are, the less sure it may be. docs/unlabeled.md gives the
reasons.
"""

from collections.abc import Callable
from math import log, log2, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from filterd.model.bayes import Floats
from filterd.model.layer import Blend, Singles

BETAS = (0.0, 0.25, 0.5, 1.0, 2.0, 4.0)
# The likeliest β before any lesson is held out is this over the square root of the lessons a label.
BETA_SCALE = 6.3
# A near copy is taken to keep this share of a correction's lead, and the lead is that of this quantile of corrections.
NEAR_COPY_SHARE, WEAK_CORRECTIONS = 0.5, 0.05

_SHARPNESSES = 2 ** np.arange(-3, 3.5, 0.5)
_NESTED_PARTS = 5


class Trials(NamedTuple):
    """For each held-out lesson: its label, the lessons' scores, the pool's opinion, and its lead once taught."""

    answers: NDArray[np.intp]
    scores: Floats
    opinions: Singles
    leads_once_taught: Floats

    def where(self, chosen: NDArray[np.bool_]) -> "Trials":
        return Trials(self.answers[chosen], self.scores[chosen], self.opinions[chosen], self.leads_once_taught[chosen])

    def blended(self, blend: Blend) -> Floats:
        return np.array(list(map(blend.apply, self.scores, self.opinions)))

    def errors(self, scores: Floats) -> int:
        return int((scores.argmax(1) != self.answers).sum())


class Choice(NamedTuple):
    beta: float
    blend: Blend


def choose(trials: Trials, lessons_a_label: float) -> Choice:
    """The most probable β, with the sharpness that calibrates it."""
    betas = BETAS if _beats_chance(trials) else BETAS[:1]
    fits = {beta: _loss_and_sharpness(trials.scores + beta * trials.opinions, trials.answers) for beta in betas}
    expected = BETA_SCALE / sqrt(lessons_a_label)
    beta = min(betas, key=lambda beta: fits[beta][0] + abs(log2((beta + BETAS[1]) / (expected + BETAS[1]))))
    # Later lessons sharpen the scores by themselves, so a blend never does.
    sharpness = min(1.0, fits[beta][1])
    return Choice(beta, Blend(sharpness, sharpness * beta, _decisive_lead(trials)))


def nested_errors(trials: Trials, chooser: Callable[[Trials], Choice]) -> int:
    """Each lesson is judged under a blend that was chosen without it."""
    errors = 0
    for part in np.arange(len(trials.answers)) % _NESTED_PARTS == np.arange(_NESTED_PARTS)[:, None]:
        judged = trials.where(part)
        errors += judged.errors(judged.blended(chooser(trials.where(~part)).blend))
    return errors


def _beats_chance(trials: Trials) -> bool:
    """Whether the pool's opinion leans to the right answers by more than one standard error."""
    leanings = trials.opinions[np.arange(len(trials.answers)), trials.answers]
    return bool(leanings.mean() > leanings.std() / sqrt(len(leanings)))


def _loss_and_sharpness(logits: Floats, answers: NDArray[np.intp]) -> tuple[float, float]:
    """The least log loss of any multiple of `logits`. Two answers count as guesses, so a few can prove no certainty."""
    logits = logits - logits.max(1, keepdims=True)
    doubt = 2 / (len(answers) + 4)
    right = (1 - doubt) * logits[np.arange(len(answers)), answers].sum() + doubt * logits.mean(1).sum()
    return min((np.log(np.exp(times * logits).sum(1)).sum() - times * right, times) for times in _SHARPNESSES.tolist())


def _decisive_lead(trials: Trials) -> float:
    """A lead that near copies of corrected messages reach, kept between odds of 2 and of twice the number of labels."""
    least, most = log(2), log(2 * trials.scores.shape[1])
    leads = trials.leads_once_taught[trials.scores.argmax(1) != trials.answers]
    return float(np.clip(NEAR_COPY_SHARE * np.quantile(leads, WEAK_CORRECTIONS), least, most)) if len(leads) else log(4)
