"""When a refit or a Gibbs pass is due. `started` is when the trainer that asks began its work."""

from collections.abc import Mapping

from filterd.amounts import DAY
from filterd.config.schema import ClassifierConfig, GibbsConfig
from filterd.engine.scoring.classifier import recipe_for
from filterd.features.tokenizer import FEATURE_VERSION
from filterd.store.counts import Generation, ModelState
from filterd.store.passes import PassReport

FIRST_REFIT = 16
# So many lessons that contradict the model call for a refit, or this share of a ledger whose refit takes long.
CONTRADICTIONS, CONTRADICTED_SHARE = 5, 0.001
REST_AFTER_REFIT = 30
ABANDONED_AFTER = 60  # A bulk learn refits for itself, unless it was killed.
RECIPE_CONTEST = 600  # Hosts whose configurations differ must not refit in turns without rest.


def has_doubled(sizes: Mapping[str, int], generation: Generation) -> bool:
    """Any label will do: when all ham is taught and then all spam, the ledger as a whole may never double again."""
    return any(
        sizes.get(label, 0) >= max(FIRST_REFIT, 2 * generation.sizes.get(label, 0))
        for label in generation.recipe.labels
    )


def is_contradicted(contradictions: int, generation: Generation) -> bool:
    """A refit judges each of those lessons again, with all the others and its author's whole record in view."""
    return contradictions >= max(CONTRADICTIONS, CONTRADICTED_SHARE * generation.lessons)


def why_refit(
    config: ClassifierConfig, head: ModelState, sizes: Mapping[str, int], started: float, now: float
) -> str | None:
    generation = head.generation
    published = generation.time or 0
    recipe = recipe_for(config)
    if generation.recipe.feature_version < FEATURE_VERSION or generation.recipe.weighs_reports < recipe.weighs_reports:
        return "an earlier release made its counts"
    if generation.recipe != recipe:
        return "its configuration changed" if published < started or now - published > RECIPE_CONTEST else None
    if head.uncounted_at:
        return "lessons wait to be counted" if now - head.uncounted_at > ABANDONED_AFTER else None
    if has_doubled(sizes, generation):
        return "a label's lessons have doubled"
    if is_contradicted(head.contradictions, generation) and not 0 <= now - published < REST_AFTER_REFIT:
        return "lessons have contradicted the model"
    if head.position.sequence and now - (published or started) > DAY:
        return "a day has passed"
    return None


def pass_is_due(config: GibbsConfig, started: float, now: float, head: ModelState, last: PassReport | None) -> bool:
    """If a refit has taken away a layer that helped, it is made again at once."""
    if last and last.beta and not head.has_layer:
        return config.enabled
    since = last.time if last else min(started, head.generation.time or started)
    return config.enabled and now - since >= config.interval
