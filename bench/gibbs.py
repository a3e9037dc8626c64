"""What a Gibbs pass over unlabeled mail gains, whether it ever does harm, and what it costs."""

import argparse
import multiprocessing
import random
import resource
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench.harness.corpora import Corpora
from bench.harness.tables import Row, print_table, target
from filterd.config.schema import LabelsConfig, SpamConfig
from filterd.engine.scoring.classifier import recipe_for, sample_of
from filterd.mail.excerpt import Excerpt
from filterd.mail.reader import read_message
from filterd.model.absorption import POOL_FIELDS, Absorption, absorb
from filterd.model.bayes import NaiveBayes, Sample, softmax
from filterd.model.fitting import fit
from filterd.model.gibbs import Sampler, chain_for
from filterd.model.layer import Blend, Layer, chosen_slots
from filterd.model.vectors import vectorize
from filterd.sequences import Mapped
from filterd.store.counts import Recipe

SPAM_CORPORA = ("spamassassin", "enron1", "enron3", "chinese")
MUST_GAIN = ("spamassassin", "enron1", "enron3")
SPLITS = 4
SPAM = SpamConfig()

MAX_NEWS_ERROR = {5: 31, 25: 20.5}
MAX_RISE = {10: 1.5, 100: 0.5, 300: 0.5}
MIN_GAIN, GAIN_AT = 0.2, 10
POOL, MAX_SECONDS, MAX_MEGABYTES, MAX_GROWTH = 20_000, 60, 1000, 12

Labelled = Sequence[tuple[int, Sample]]


class Trial(NamedTuple):
    """Percentages of the held-out mail: the three errors, and the ham that is flagged without the pass and with it."""

    alone: float
    unsampled: float
    sampled: float
    flagged_alone: float
    flagged: float
    beta: float


@cache
def excerpts(folder: Path, name: str) -> list[tuple[str, Excerpt]]:
    return [(mail.label, read_message(mail.raw).excerpt) for mail in Corpora(folder).read(name)]


def samples(folder: Path, name: str, recipe: Recipe) -> Labelled:
    return [(recipe.labels.index(label), sample_of(excerpt, recipe)) for label, excerpt in excerpts(folder, name)]


def news_recipe(folder: Path) -> Recipe:
    return recipe_for(LabelsConfig(labels=sorted({label for label, _ in excerpts(folder, "20news-train")})))


def shuffled(mail: Labelled, seed: int) -> Labelled:
    return random.Random(seed).sample(mail, len(mail))


def mostly_spam(mail: Labelled, seed: int) -> Labelled:
    """All the spam, and a third as much ham."""
    ham, spam = ([each for each in shuffled(mail, seed) if each[0] == label] for label in (0, 1))
    return spam + ham[: len(spam) // 3]


def lessons_and_pool(mail: Labelled, each: int, seed: int) -> tuple[Labelled, list[Sample]]:
    seen, lessons, pool = Counter(), [], []
    for label, sample in mail:
        seen[label] += 1
        if seen[label] <= each:
            lessons.append((label, sample))
        else:
            pool.append(sample)
    return shuffled(lessons, seed), pool


def run_pass(recipe: Recipe, lessons: Labelled, pool: Sequence[Sample], seed: int) -> tuple[NaiveBayes, Absorption]:
    model, _ = fit(lessons, len(recipe.labels), recipe.initial_weights, recipe.bits, recipe.smoothing)
    guard = (SPAM.ham_threshold, SPAM.spam_threshold) if recipe.labels == SPAM.labels else None
    settings = {name: getattr(recipe, name) for name in ("labels", "fields", "bits", "smoothing")}
    return model, absorb(lessons, pool, start=recipe.initial_weights, model=model, guard=guard, seed=seed, **settings)


def unsampled_layer(recipe: Recipe, lessons: Labelled, pool: Sequence[Sample], blend: Blend) -> Layer:
    """The pass's second model and blend, but no pooled message is given a label."""
    read, labels = np.isin(recipe.fields, POOL_FIELDS), len(recipe.labels)
    messages = [chosen_slots(sample, read) for sample in [*(sample for _, sample in lessons), *pool]]
    rows, slots, idf = vectorize(messages, recipe.bits, labels)
    shares = np.zeros((len(messages), labels), np.float32)
    shares[np.arange(len(lessons)), [label for label, _ in lessons]] = chain_for(labels).lesson_weight
    return Layer(read, slots, idf, Sampler(rows, labels).weights(shares), blend)


def trial(recipe: Recipe, known: Labelled, held_out: Labelled, each: int, seed: int) -> Trial:
    lessons, pool = lessons_and_pool(known, each, seed)
    model, found = run_pass(recipe, lessons, pool, seed)
    answers, unseen = np.array([label for label, _ in held_out]), [sample for _, sample in held_out]
    alone = unsampled = sampled = np.array([model.scores(sample) for sample in unseen])
    if found.layer:
        layers = unsampled_layer(recipe, lessons, pool, found.layer.blend), found.layer
        unsampled, sampled = (np.array(list(map(layer.combine, unseen, alone))) for layer in layers)
    errors = [np.mean(scores.argmax(1) != answers) for scores in (alone, unsampled, sampled)]
    flagged = [np.mean(softmax(scores)[answers == 0, 1] >= SPAM.spam_threshold) for scores in (alone, sampled)]
    return Trial(*(100 * share for share in errors + flagged), found.beta)


def summary(name: str, each: int, trials: Sequence[Trial]) -> tuple[Trial, Row]:
    mean = Trial(*np.mean(trials, 0))
    return mean, {
        "Corpus": name,
        "Lessons a label": each,
        "Lessons only": f"{mean.alone:.2f}%",
        "No sampling": f"{mean.unsampled:.2f}%",
        "Gibbs pass": f"{mean.sampled:.2f}%",
        "β": ", ".join(f"{trial.beta:g}" for trial in trials),
    }


def routing(folder: Path) -> Iterator[Row]:
    """Lessons and pool come from the earlier articles, and the later ones are held out."""
    recipe = news_recipe(folder)
    earlier, later = (samples(folder, name, recipe) for name in ("20news-train", "20news-test"))
    for each, most in MAX_NEWS_ERROR.items():
        trials = [trial(recipe, shuffled(earlier, seed), later, each, seed) for seed in range(SPLITS)]
        mean, row = summary("20news", each, trials)
        yield row | target(f"≤ {most}%", mean.sampled <= most)


def spam(folder: Path) -> Iterator[Row]:
    """A third of each corpus is held out."""
    recipe = recipe_for(SPAM)
    for name in SPAM_CORPORA:
        mail = samples(folder, name, recipe)
        for resampled, each in product((False, True), MAX_RISE):
            trials = []
            for seed in range(SPLITS):
                mixed = shuffled(mostly_spam(mail, seed) if resampled else mail, seed)
                trials.append(trial(recipe, mixed[len(mixed) // 3 :], mixed[: len(mixed) // 3], each, seed))
            mean, row = summary(f"{name}, 75% spam" if resampled else name, each, trials)
            row |= {"Ham flagged": f"{mean.flagged_alone:.2f}% → {mean.flagged:.2f}%"}
            rise = mean.sampled - mean.alone
            if name in MUST_GAIN and each == GAIN_AT and not resampled:
                gain = -rise / mean.alone
                yield row | {"Change": f"{-gain:+.0%}"} | target(f"≤ {-MIN_GAIN:.0%}", gain >= MIN_GAIN)
            else:
                yield row | {"Change": f"{rise:+.2f}"} | target(f"≤ +{MAX_RISE[each]}", rise <= MAX_RISE[each])


def pass_cost(folder: Path, size: int) -> tuple[float, float]:
    """CPU-seconds, tokenizing included, and the process's peak megabytes. The articles repeat to fill the pool."""
    recipe = news_recipe(folder)
    articles = [excerpt for name in ("20news-train", "20news-test") for _, excerpt in excerpts(folder, name)]
    lessons, _ = lessons_and_pool(samples(folder, "20news-train", recipe), max(MAX_NEWS_ERROR), 0)
    pool = Mapped(lambda at: sample_of(articles[at % len(articles)], recipe), range(size))
    started = time.process_time()
    run_pass(recipe, lessons, pool, 0)
    return time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def cost(folder: Path) -> Iterator[Row]:
    """Each pass has a fresh process, so that the peak is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"), max_tasks_per_child=1) as fresh:
        usual, tenfold = fresh.map(pass_cost, [folder] * 2, [POOL, 10 * POOL])
    targets = [
        target(f"< {MAX_SECONDS} s, < {MAX_MEGABYTES:,} MB", usual[0] < MAX_SECONDS and usual[1] < MAX_MEGABYTES),
        target(f"≤ {MAX_GROWTH} times both", max(np.divide(tenfold, usual)) <= MAX_GROWTH),
    ]
    for size, (seconds, megabytes), met in zip((POOL, 10 * POOL), (usual, tenfold), targets, strict=True):
        yield {"Pool, 20 labels": f"{size:,}", "CPU": f"{seconds:.1f} s", "Peak memory": f"{megabytes:,.0f} MB"} | met


def main() -> None:
    tables = {table.__name__: table for table in (routing, spam, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder of unpacked corpora")
    parser.add_argument("--tables", nargs="+", choices=tables, default=tables, help="measure these alone")
    given = parser.parse_args()
    for name in given.tables:
        print_table(list(tables[name](given.corpora)))


if __name__ == "__main__":
    main()
