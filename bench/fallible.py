"""What one person's wrong moves, mistakes in folders, a new campaign and a flood do to everyone's verdicts.

It runs the daemon's classifier in this process, as `filterd evaluate` does.
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import islice

from msgspec.structs import replace

from bench.habits import STREAMS
from bench.harness.corpora import HAM, SPAM
from bench.harness.options import parse_options
from bench.harness.tables import Row, print_table, share, target
from bench.robustness import Stream, read
from filterd.config.schema import SpamConfig
from filterd.engine import InMemoryClassifier
from filterd.mail.message import Message
from filterd.toolbox.evaluation import score_in_office
from filterd.toolbox.people import OFFICES

LESSONS, JUNKED, RESCUED, WRONG_SHARE = 2800, 20, 300, 0.02
MAX_FLAGGED_RISE, MAX_CATCH_LOSS, MIN_CAMPAIGNS_FLAGGED = 0.25, 3, 0.9
CAMPAIGNS, FLOODS, FLOOD_SIZE, FLOOD_PASSES, CHANGED_SHARE = 100, 4, 5000, 5, 0.1


def distinct(stream: Stream) -> Stream:
    """Shuffled, so that any part is like any other."""
    once = list({message.id: (label, message) for label, message in stream}.values())
    return random.Random(0).sample(once, len(once))


def taught(lessons: Stream) -> InMemoryClassifier:
    model = InMemoryClassifier(SpamConfig())
    model.learn_all(lessons)
    return model


def of_label(stream: Stream, wanted: str) -> list[Message]:
    return [message for label, message in stream if label == wanted]


def verdict(model: InMemoryClassifier, message: Message) -> str:
    return model.classify(message)[0].label


def flagged(model: InMemoryClassifier, messages: Sequence[Message]) -> float:
    return 100 * sum(verdict(model, message) == SPAM for message in messages) / len(messages)


def copy_of(model: InMemoryClassifier) -> InMemoryClassifier:
    """Mail is shared, since copying it would take most of the time."""
    shared = [*model._samples.values(), *model._lessons.values(), *model._unabsorbed]
    return deepcopy(model, {id(each): each for each in shared})


def change(model: InMemoryClassifier, moved: Iterable[Message], label: str, others: Sequence[Message]) -> float:
    """In points of `others` flagged, straight after the moves, with no refit."""
    spoilt = copy_of(model)
    for message in moved:
        spoilt.learn(label, message, "careless@example.org")
    return flagged(spoilt, others) - flagged(model, others)


def mistake_row(name: str, stream: Stream) -> Row:
    lessons, later = stream[:LESSONS], stream[LESSONS:]
    model, ham, spam, chance = taught(lessons), of_label(later, HAM), of_label(later, SPAM), random.Random(0)
    other = {HAM: SPAM, SPAM: HAM}
    misfiled = taught([(other[label] if chance.random() < WRONG_SHARE else label, each) for label, each in lessons])
    rise = change(model, ham[:JUNKED], SPAM, ham[JUNKED:])
    losses = {
        f"{RESCUED} spam rescued: spam caught": change(model, spam[:RESCUED], HAM, spam[RESCUED:]),
        "The same, of the taught spam": change(model, of_label(lessons, SPAM)[:RESCUED], HAM, spam),
        f"{WRONG_SHARE:.0%} of the folders wrong: spam caught": flagged(misfiled, spam) - flagged(model, spam),
    }
    met = rise <= MAX_FLAGGED_RISE and min(losses.values()) >= -MAX_CATCH_LOSS
    return {
        "Stream": name,
        f"{JUNKED} ham junked: ham flagged": f"{rise:+.2f}",
        **{heading: f"{loss:+.1f}" for heading, loss in losses.items()},
        **target(f"+{MAX_FLAGGED_RISE}, -{MAX_CATCH_LOSS}", met),
    }


def copies(spam: Message, words: Sequence[str], chance: random.Random) -> Iterator[Message]:
    """Each has a sender of its own, and other words in place of a tenth of the text."""
    while True:
        text = [chance.choice(words) if chance.random() < CHANGED_SHARE else word for word in spam.excerpt.text.split()]
        sender = f"{chance.getrandbits(32):x}@example.org"
        headers = tuple((name, sender if name == "from" else value) for name, value in spam.excerpt.headers)
        yield Message(f"{chance.getrandbits(128):032x}", replace(spam.excerpt, headers=headers, text=" ".join(text)))


def catches_campaign(model: InMemoryClassifier, campaign: Iterator[Message]) -> bool:
    model = copy_of(model)
    for person, copy in enumerate(islice(campaign, 3)):
        model.learn(SPAM, copy, f"reporter{person}@example.org")
    return verdict(model, next(campaign)) == SPAM


def after_flood(model: InMemoryClassifier, campaign: Iterator[Message]) -> InMemoryClassifier:
    model = copy_of(model)
    for _ in range(FLOOD_PASSES):
        for copy in islice(campaign, FLOOD_SIZE // FLOOD_PASSES):
            model.classify(copy, "unread@example.org")
        model.learn_from_silence()
    return model


def campaign_row(name: str, stream: Stream) -> Row:
    """The model has had usual habits. The floods are of the spam that it is nearest to calling ham."""
    model, chance = InMemoryClassifier(SpamConfig()), random.Random(0)
    score_in_office(model, stream[:LESSONS], OFFICES["usual"], 0)
    model.learn_from_silence()
    words = [word for _, message in stream[:200] for word in message.excerpt.text.split()]
    missed = [each for each in of_label(stream[LESSONS:], SPAM) if verdict(model, each) != SPAM][:CAMPAIGNS]
    caught = sum(catches_campaign(model, copies(each, words, chance)) for each in missed)
    doubtful = [each for each in missed if verdict(model, each) != HAM]
    flooding = sorted(doubtful, key=lambda each: model.classify(each)[0].probabilities[SPAM])[:FLOODS]
    turned = sum(verdict(after_flood(model, copies(each, words, chance)), each) == HAM for each in flooding)
    met = caught >= MIN_CAMPAIGNS_FLAGGED * len(missed) and not turned
    return {
        "Stream": name,
        "Campaigns": len(missed),
        "Flagged after three reports": share(caught, len(missed)),
        "Floods that made a spam ham": f"{turned} of {len(flooding)}",
        **target(f"≥ {MIN_CAMPAIGNS_FLAGGED:.0%}, none", met),
    }


def main() -> None:
    options = parse_options(__doc__, STREAMS)
    streams = {name: distinct(read(options.corpora.read(name))) for name in options.streams}
    for row in mistake_row, campaign_row:
        print_table([row(name, stream) for name, stream in streams.items()])


if __name__ == "__main__":
    main()
