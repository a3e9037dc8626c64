"""Five-fold cross-validation on today's mail, in memory, with and without the field of facts."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from bench.accuracy import roca
from bench.harness.corpora import SPAM
from bench.harness.options import parse_options
from bench.harness.tables import print_table
from filterd.config.schema import SpamConfig
from filterd.engine import InMemoryClassifier, sample_reader
from filterd.features.presets import PRESETS
from filterd.mail.message import Excerpt, Message
from filterd.mail.reader import read_message
from filterd.model.bayes import Sample, chosen_slots

FOLDS, SHUFFLES = 5, 20


def cross_validate(mail: Sequence[tuple[str, Message]], with_facts: bool) -> dict[str, str]:
    """The mean over the shuffles. The first keeps the order of the index."""
    is_read = np.array([with_facts or field != "fact" for field in PRESETS["spam"].fields])

    @cache
    def read(excerpt: Excerpt) -> Sample:
        sample = sample_reader(SpamConfig())(excerpt)
        return sample._replace(slots=chosen_slots(sample, is_read), sizes=sample.sizes * is_read)

    figures = []
    for seed in range(SHUFFLES):
        order = np.random.default_rng(seed).permutation(len(mail)) if seed else np.arange(len(mail))
        trials = []
        for fold in range(FOLDS):
            model = InMemoryClassifier(SpamConfig(), read)
            model.learn_all(mail[at] for place, at in enumerate(order) if place % FOLDS != fold)
            for label, message in (mail[at] for at in order[fold::FOLDS]):
                verdict, (ham, spam) = model.classify(message)
                trials.append((label == SPAM, verdict.label == SPAM, spam - ham))
        is_spam, flagged, scores = map(np.array, zip(*trials, strict=True))
        figures.append((roca(scores[is_spam], scores[~is_spam]), (~flagged[is_spam]).sum(), flagged[~is_spam].sum()))
    ranking, missed, false_alarms = np.mean(figures, 0)
    return {"1-ROCA%": f"{ranking:.3f}", "Spam missed": f"{missed:.2f}", "Ham flagged": f"{false_alarms:.2f}"}


def main() -> None:
    options = parse_options(__doc__, ["recent"])
    mail = [(each.label, read_message(each.raw)) for each in options.corpora.read("recent")]
    print_table([{"Facts": "yes" if on else "no", **cross_validate(mail, on)} for on in (False, True)])


if __name__ == "__main__":
    main()
