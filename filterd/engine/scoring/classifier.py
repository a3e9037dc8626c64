"""One generation of a classifier, in memory. The daemon's replicas, a refit and `evaluate` all score with this."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from filterd.config.schema import ClassifierConfig, Config, SpamConfig
from filterd.engine.scoring.verdict import Verdict, decide, logit, taught
from filterd.features.presets import PRESETS
from filterd.features.tokenizer import FEATURE_VERSION, Tokens, tokenize
from filterd.mail.excerpt import Excerpt
from filterd.model.bayes import Increment, NaiveBayes, Sample, initial_weights, slot_bits
from filterd.model.fitting import fit
from filterd.model.layer import Layer
from filterd.rules.rulebook import Rule, Rulebook
from filterd.sequences import Mapped
from filterd.store.counts import Counted, Generation, Recipe
from filterd.store.history import ThreadLabel


def recipe_for(config: ClassifierConfig) -> Recipe:
    preset = PRESETS[config.preset]
    smoothing = preset.smoothing * config.smoothing
    return Recipe(
        config.labels, preset.fields, preset.weights, slot_bits(len(config.labels)), smoothing, FEATURE_VERSION
    )


def first_generation(config: ClassifierConfig) -> Generation:
    recipe = recipe_for(config)
    return Generation(0, recipe, initial_weights(recipe.initial_weights, len(recipe.labels)))


def rulebook_for(classifier: ClassifierConfig, config: Config) -> Rulebook:
    return Rulebook(classifier.rules, classifier.labels, config.authserv_id)


def sample_of(excerpt: Excerpt, recipe: Recipe) -> Sample:
    return Sample(*tokenize(excerpt, frozenset(recipe.fields)).slots(recipe.fields, recipe.bits))


class Classifier:
    def __init__(self, config: ClassifierConfig, generation: Generation, bayes: NaiveBayes | None = None) -> None:
        self.config = config
        self.generation = generation
        self.recipe = recipe = generation.recipe
        self.fields = frozenset(recipe.fields)
        self.bayes = bayes or NaiveBayes(len(recipe.labels), recipe.bits, recipe.smoothing, generation.weights)
        self.layer: Layer | None = None
        self.layer_name = ""
        self.sizes: Counter[str] = Counter()
        self._taught: dict[str, str] = {}

    @classmethod
    def fitted(
        cls, config: ClassifierConfig, number: int, labels: dict[str, str], sample: Callable[[str], Sample]
    ) -> tuple["Classifier", dict[str, Increment]]:
        """Replays lessons, given as a label for each id, in the order of the ids, which are hashes."""
        recipe, ids = recipe_for(config), sorted(labels)
        lessons = Mapped(lambda id: (recipe.labels.index(labels[id]), sample(id)), ids)
        bayes, increments = fit(lessons, len(recipe.labels), recipe.initial_weights, recipe.bits, recipe.smoothing)
        classifier = cls(config, Generation(number, recipe, bayes.weights, dict(Counter(labels.values()))), bayes)
        for id, increment in zip(ids, increments, strict=True):
            classifier.remember(id, increment.label)
        return classifier, dict(zip(ids, increments, strict=True))

    def sample(self, tokens: Tokens) -> Sample:
        return Sample(*tokens.slots(self.recipe.fields, self.recipe.bits))

    def verdict(
        self, id: str, sample: Sample, rules: Sequence[Rule] = (), thread: ThreadLabel | None = None
    ) -> Verdict:
        """A person's label for the message or its thread comes first, then an ordered rule, the thread, the counts."""
        if label := self._taught.get(id):
            return taught(self.recipe.labels, label)
        verdict = decide(self.config, self.recipe.labels, self.scores(sample, rules), self.sizes)
        if rules:
            verdict = replace(verdict, rules=tuple(rule.name for rule in rules))
        deciding = rules[0].label if rules and rules[0].weight is None else None
        if thread and thread.label in self.config.labels and (thread.is_taught or not deciding):
            return replace(verdict, label=thread.label, best=thread.label, reason="thread")
        if deciding:
            return replace(verdict, label=deciding, best=deciding, reason="rule")
        return verdict

    def scores(self, sample: Sample, rules: Sequence[Rule] = ()) -> NDArray[np.float64]:
        scores = self.lesson_scores(sample)
        if self.layer:
            scores = self.layer.combine(sample, scores)
        for rule in rules:
            if rule.weight and rule.label in self.recipe.labels:
                scores[self.recipe.labels.index(rule.label)] += rule.weight
        return scores

    def lesson_scores(self, sample: Sample) -> NDArray[np.float64]:
        scores = self.bayes.scores(sample)
        if isinstance(self.config, SpamConfig):
            scores[1] += logit(self.config.prior)
        return scores

    def weigh(self, sample: Sample, label: str) -> Counted:
        """What a lesson would add to the counts now."""
        increment = self.bayes.increment(sample, self.recipe.labels.index(label))
        slots = sample.distinct()
        return Counted(slots if increment.step else slots[:0], increment)

    def count(self, id: str, counted: Counted) -> None:
        self.bayes.add(*counted)
        self.remember(id, counted.increment.label)

    def uncount(self, id: str, counted: Counted) -> None:
        self.bayes.subtract(*counted)
        self.remember(id, None)

    def remember(self, id: str, label: int | None) -> None:
        """Notes a message's label, or that it has none, and leaves the counts alone."""
        if before := self._taught.pop(id, None):
            self.sizes[before] -= 1
        if label is not None:
            self._taught[id] = name = self.recipe.labels[label]
            self.sizes[name] += 1
