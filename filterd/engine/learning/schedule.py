"""When a refit or a Gibbs pass is due. `started` is when the trainer that asks began its work."""

from collections.abc import Mapping

from filterd.config.schema import ClassifierConfig, GibbsConfig
from filterd.config.values import HAM, SPAM
from filterd.engine.scoring.classifier import recipe_for
from filterd.features.tokenizer import FEATURE_VERSION
from filterd.store.counts import Generation, Head
from filterd.store.history import DAY
from filterd.store.passes import PassReport

FIRST_REFIT = 16
GROWTH_WATCHED = 0.08
ABANDONED_AFTER = 60  # A bulk learn refits for itself, unless it was killed.
RECIPE_CONTEST = 600  # Hosts whose configurations differ must not refit in turns without rest.


def has_doubled(sizes: Mapping[str, int], generation: Generation) -> bool:
    """Any label will do: when all ham is taught and then all spam, the ledger as a whole may never double again."""
    return any(
        sizes.get(label, 0) >= max(FIRST_REFIT, 2 * generation.sizes.get(label, 0))
        for label in generation.recipe.labels
    )


def caution_is_outdated(sizes: Mapping[str, int], generation: Generation) -> bool:
    """Only a refit changes it. One is due when spam outpaces ham, and when a cautious model has been taught ham."""
    ham, spam = (generation.sizes.get(label, 0) for label in (HAM, SPAM))
    new_ham, new_spam = sizes.get(HAM, 0) - ham, sizes.get(SPAM, 0) - spam
    if generation.is_cautious and new_ham >= max(FIRST_REFIT, GROWTH_WATCHED * ham):
        return True
    return spam > 0 and new_spam >= max(FIRST_REFIT, GROWTH_WATCHED * spam, 4 * new_ham)


def why_refit(config: ClassifierConfig, head: Head, sizes: Mapping[str, int], started: float, now: float) -> str | None:
    generation = head.generation
    published = generation.time or 0
    if generation.recipe.feature_version < FEATURE_VERSION:
        return "an earlier release made its counts"
    if generation.recipe != recipe_for(config):
        return "its configuration changed" if published < started or now - published > RECIPE_CONTEST else None
    if head.uncounted_at:
        return "lessons wait to be counted" if now - head.uncounted_at > ABANDONED_AFTER else None
    if has_doubled(sizes, generation):
        return "a label's lessons have doubled"
    if caution_is_outdated(sizes, generation):
        return "the balance of spam and ham lessons has shifted"
    if head.position.sequence and now - (published or started) > DAY:
        return "a day has passed"
    return None


def pass_is_due(
    config: GibbsConfig, generation: Generation, started: float, now: float, last: PassReport | None
) -> bool:
    """A refit takes the layer away, since it was weighed against the old counts. If it helped, it is made again."""
    if last and last.beta and last.generation != generation.number:
        return config.enabled
    return config.enabled and now - (last.time if last else min(started, generation.time or started)) >= config.interval
