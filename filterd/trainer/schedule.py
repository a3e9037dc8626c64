"""When a refit or a Gibbs pass is due. `started` is when the trainer that asks began its work."""

from collections.abc import Mapping

from filterd.amounts import DAY
from filterd.config.schema import GibbsConfig
from filterd.engine import has_doubled, is_contradicted
from filterd.features.tokenizer import FEATURE_VERSION
from filterd.store.counts import ModelState, Recipe
from filterd.store.passes import PassReport

REST_AFTER_REFIT = 30
ABANDONED_AFTER = 60  # A bulk learn refits for itself, unless it was killed.
RECIPE_CONTEST = 600  # Hosts whose configurations differ must not refit in turns without rest.


def why_refit(recipe: Recipe, state: ModelState, sizes: Mapping[str, int], started: float, now: float) -> str | None:
    generation = state.generation
    published = generation.time or 0
    if generation.recipe.feature_version < FEATURE_VERSION or generation.recipe.weighs_reports < recipe.weighs_reports:
        return "an earlier release made its counts"
    if generation.recipe != recipe:
        return "its configuration changed" if published < started or now - published > RECIPE_CONTEST else None
    if state.uncounted_at:
        return "lessons wait to be counted" if now - state.uncounted_at > ABANDONED_AFTER else None
    if has_doubled(sizes, generation):
        return "a label's lessons have doubled"
    if is_contradicted(state.contradictions, generation) and not 0 <= now - published < REST_AFTER_REFIT:
        return "lessons have contradicted the model"
    if state.position.sequence and now - (published or started) > DAY:
        return "a day has passed"
    return None


def pass_is_due(config: GibbsConfig, started: float, now: float, state: ModelState, last: PassReport | None) -> bool:
    """After `gibbs.interval`, or at once if a refit has dropped the result of a pass that helped."""
    if last and last.beta and not state.has_layer:
        return config.enabled
    since = last.time if last else min(started, state.generation.time or started)
    return config.enabled and now - since >= config.interval
