"""A message's score is the sum of named contributions, one from each signal in SIGNALS.

A signal is a function that returns what it adds to each label's logit, or None if it has nothing to say. It is given
the sum of the signals before it. The daemon, `explain` and `evaluate` all score through this list.
"""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from filterd.engine.scoring.classifier import Classifier, Query
from filterd.engine.scoring.verdict import Verdict, decide, taught
from filterd.model.arrays import Floats

Signal = Callable[[Classifier, Query, Floats], Floats | None]


def from_lessons(classifier: Classifier, query: Query, _: Floats) -> Floats:
    return classifier.bayes_scores(query.sample, with_guesses=False)


def from_pool(classifier: Classifier, query: Query, so_far: Floats) -> Floats | None:
    """How far the Gibbs passes move the lessons' score."""
    if classifier.guesses:
        return classifier.bayes_scores(query.sample) - so_far
    return classifier.layer.combine(query.sample, so_far) - so_far if classifier.layer else None


def from_rules(classifier: Classifier, query: Query, _: Floats) -> Floats | None:
    if not (weighted := [(rule.label, rule.weight) for rule in query.rules if rule.weight]):
        return None
    return np.array([sum(weight for its, weight in weighted if its == label) for label in classifier.recipe.labels])


SIGNALS: dict[str, Signal] = {"lessons": from_lessons, "pool": from_pool, "rules": from_rules}


def score(classifier: Classifier, query: Query) -> tuple[Floats, dict[str, Floats]]:
    """A logit for each label, and the contributions that add up to it."""
    total, contributions = np.zeros(len(classifier.recipe.labels)), {}
    for name, signal in SIGNALS.items():
        if (contribution := signal(classifier, query, total)) is not None:
            contributions[name] = contribution
            total = total + contribution
    return total, contributions


def site_verdict(classifier: Classifier, query: Query) -> Verdict:
    """The first that applies: a lesson on the message, one on its thread, an ordered rule, its thread, the score."""
    labels, rules, thread = classifier.recipe.labels, query.rules, query.thread
    if label := classifier.taught_label(query.message.id):
        return taught(labels, label)
    verdict = decide(classifier.config, labels, score(classifier, query)[0], classifier.sizes)
    if rules:
        verdict = replace(verdict, rules=tuple(rule.name for rule in rules))
    ordered = rules[0].label if rules and rules[0].weight is None else None
    if thread and thread.label in classifier.config.labels and (thread.is_taught or not ordered):
        return replace(verdict, label=thread.label, best=thread.label, reason="thread")
    return replace(verdict, label=ordered, best=ordered, reason="rule") if ordered else verdict


def personal_verdict(classifier: Classifier, query: Query, site: Verdict, person: str) -> Verdict:
    label = classifier.taught_label(query.message.id, person)
    return taught(classifier.recipe.labels, label) if label else site
