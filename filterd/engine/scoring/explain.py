"""Why a message gets its verdict: each field's and each token's share of the evidence."""

from collections.abc import Sequence

import msgspec
import numpy as np

from filterd.engine.scoring.classifier import Classifier, sample_of
from filterd.engine.scoring.verdict import Verdict
from filterd.features.naming import name_slots
from filterd.mail.message import Message
from filterd.rules.rulebook import Rule
from filterd.store.history import ThreadLabel

TOKENS_SHOWN = 20


class TokenEvidence(msgspec.Struct, frozen=True):
    field: str
    token: str
    evidence: float


class FiredRule(msgspec.Struct, frozen=True):
    """A rule without a weight decides."""

    name: str
    label: str
    weight: float | None


class Explanation(msgspec.Struct, frozen=True):
    """Evidence is in natural log-odds of `favoured` over `against`, the model's two likeliest labels.

    The fields, the bias, the pool and the weighted rules add up to `total`. A field's evidence is that of the lessons
    alone, and a token's includes what the pool has taught of it.
    `verdict` can differ from `favoured`: see its reason.
    """

    id: str
    classifier: str
    verdict: Verdict
    favoured: str
    against: str
    total: float
    bias: float
    pool: float
    weighted_rules: float
    rules: list[FiredRule]
    fields: dict[str, float]
    tokens: list[TokenEvidence]


def explain(
    name: str, classifier: Classifier, message: Message, rules: Sequence[Rule], thread: ThreadLabel | None, person: str
) -> Explanation:
    recipe = classifier.recipe
    sample = sample_of(message.excerpt, recipe)
    scores = classifier.scores(sample, rules)
    first, second = np.argsort(-scores, kind="stable")[:2]
    evidence, taught_evidence = (
        shares[:, first] - shares[:, second]
        for shares in (model.token_scores(sample) for model in (classifier.bayes, classifier.bayes.with_guesses(None)))
    )
    field_of = np.repeat(np.arange(len(recipe.fields)), sample.sizes)
    by_field = np.bincount(field_of, taught_evidence, len(recipe.fields))
    texts = name_slots(message.excerpt, recipe.fields, recipe.bits)
    strongest = [at for at in np.argsort(-np.abs(evidence), kind="stable")[:TOKENS_SHOWN] if abs(evidence[at]) > 1e-9]
    total, before_rules, from_lessons = (
        float(each[first] - each[second])
        for each in (scores, classifier.scores(sample), classifier.counted_scores(sample, with_guesses=False))
    )
    return Explanation(
        id=message.id,
        classifier=name,
        verdict=classifier.verdict(message.id, sample, rules, thread, person),
        favoured=recipe.labels[first],
        against=recipe.labels[second],
        total=total,
        bias=from_lessons - float(taught_evidence.sum()),
        pool=before_rules - from_lessons,
        weighted_rules=total - before_rules,
        rules=[FiredRule(rule.name, rule.label, rule.weight) for rule in rules],
        fields=dict(zip(recipe.fields, map(float, by_field), strict=True)),
        tokens=[TokenEvidence(recipe.fields[field_of[at]], texts[at], float(evidence[at])) for at in strongest],
    )
