import doctest
import random
from pathlib import Path

import numpy as np
import pytest

from filterd.config.schema import LabelsConfig, SpamConfig
from filterd.engine import InMemoryClassifier, sample_reader
from filterd.mail.reader import read_lesson
from filterd.toolbox.clustering import cluster
from filterd.toolbox.dataset import split
from filterd.toolbox.evaluation import MAX_BITS, score, summarise
from filterd.toolbox.experiment import OURS, Experiment
from filterd.toolbox.inspection import inspect
from filterd.toolbox.people import Habits, People
from filterd.toolbox.selection import best_slots, best_words
from filterd.toolbox.tuning import choose_threshold, three_parts, tune
from tests.support.messages import TOPICS, lessons, message

SPAM = SpamConfig(min_ham=10, min_spam=5)
TEAMS = ("billing", "support", "sales")


def read(raws):
    return [(label, read_lesson(raw)) for label, raw in raws]


def test_the_examples_in_the_docs_hold():
    outcome = doctest.testfile(str(Path(__file__).parents[2] / "docs/toolbox.md"), False, encoding="utf-8")
    assert outcome.attempted and not outcome.failed


def test_a_split_shares_no_message_and_ignores_order_and_copies():
    mail = read(lessons(20))
    parts = split(mail, (0.6, 0.2, 0.2), seed=1)
    assert [sum(label == "spam" for label, _ in part) for part in parts] == [12, 4, 4]
    assert len({message.id for part in parts for _, message in part}) == sum(map(len, parts)) == 40
    assert parts == split(mail[::-1] * 2, (0.6, 0.2, 0.2), seed=1) != split(mail, (0.6, 0.2, 0.2), seed=2)


async def test_the_scratch_model_scores_as_the_engine_does(engine):
    mail, [(_, unseen)] = read(lessons(15)), read([("spam", message("spam", 99))])
    await engine.teacher("spam").learn_later(mail, "postmaster")
    await engine.refit("spam")
    await engine.sync()
    model = InMemoryClassifier(engine.config.classifiers.spam)
    model.learn_all(mail)
    assert model.classify(unseen)[0] == engine.classify(unseen).verdicts["spam"]


def test_a_message_is_scored_before_it_is_learned():
    coin = random.Random(0)
    noise = [(coin.choice(SPAM.labels), each) for _, each in read(lessons(100, ["ham"]))]
    assert summarise(SPAM.labels, Experiment(SPAM, noise).runs()[OURS].trials).accuracy < 0.7


def test_a_certain_and_wrong_verdict_leaves_the_figures_finite():
    [(_, only)] = read(lessons(1, ["ham"]))
    model = InMemoryClassifier(SPAM)
    model.learn("ham", only)
    figures = summarise(SPAM.labels, score(model, [("ham", only), ("spam", only)]))
    assert (figures.cross_entropy, figures.roca_percent) == (MAX_BITS / 2, 50)


@pytest.mark.parametrize(
    ("habits", "truth", "verdict", "expected"),
    [
        (Habits(), "ham", "ham", {"ham": 1000}),
        (Habits(corrected=1), "ham", "ham", {"ham": 10}),
        (Habits(corrected=0.3), "spam", "unsure", {"spam": 300}),
        (Habits(corrected=1, ham_corrected=0), "ham", "spam", {"ham": 10}),
        (Habits(corrected=1, ham_corrected=0), "spam", "ham", {"spam": 1000}),
        (Habits(wrong=0.2), "ham", "ham", {"ham": 800, "spam": 200}),
    ],
)
def test_people_teach_by_their_habits(habits, truth, verdict, expected):
    people = People(SPAM, habits, seed=0)
    for _ in range(1000):
        people.lesson(truth, verdict)
    assert dict(people.taught) == pytest.approx(expected, rel=0.15)


def test_selection_keeps_only_telling_features():
    mail = read(lessons(30))
    excerpt, read_all = mail[0][1].excerpt, sample_reader(SPAM)
    kept = {word for found in best_words(mail, 20)(excerpt).values() for word in found}
    assert kept and kept <= set(TOPICS["ham"].split())
    some, whole = best_slots(mail, read_all, 200)(excerpt), read_all(excerpt)
    assert 0 < len(some.slots) == some.sizes.sum() < len(whole.slots)
    assert np.isin(some.slots, whole.slots).all()


@pytest.mark.parametrize(
    ("right", "wrong", "chosen"),
    [
        ([0.85] * 500, [0.01] * 20, 0.95),
        ([0.85] * 15, [0.01] * 500, 0.95),
        ([0.85] * 60, [0.01] * 500 + [0.85] * 2, 0.95),
        ([0.85] * 100, [0.01] * 500, 0.8),
        ([0.96] * 100, [0.96], 0.95),
    ],
)
def test_a_threshold_moves_only_on_evidence(right, wrong, chosen):
    claims = [(p, True) for p in right] + [(p, False) for p in wrong]
    assert choose_threshold(claims, 0.95, [0.6, 0.8, 0.98], cost=19) == chosen


def test_the_test_part_has_no_say_in_tuning():
    train, dev, test = three_parts(read(lessons(30)), seed=0)
    honest, swapped = tune(SPAM, train, dev, test), tune(SPAM, train, dev, [("ham", each) for _, each in test])
    assert honest.settings == swapped.settings
    assert (honest.test.accuracy, swapped.test.accuracy) == (1, 0.5)
    assert honest.settings["spam_threshold"] >= SPAM.spam_threshold


def test_a_field_that_only_identifies_its_message_tells_nothing():
    mail = read((topic, message(topic, 3 * seed + at)) for seed in range(60) for at, topic in enumerate(TEAMS))
    found = inspect(LabelsConfig(labels=TEAMS), mail, top=10, seed=0)
    assert found.entropy == pytest.approx(np.log2(3))
    assert found.remaining["word"] < 0.2 and found.remaining["address"] > 1.4
    assert len(found.words) == 10 and all(each.word in TOPICS[each.label] for each in found.words)


def test_clusters_follow_topics_are_named_by_them_and_ignore_order():
    mail = read(lessons(20, TEAMS))
    topics, messages = {each.id: topic for topic, each in mail}, [each for _, each in mail]
    clusters = cluster([*messages, read_lesson(b"\r\nunrelated\r\n")], 3, seed=0)
    assert [len(each.ids) for each in clusters] == [20, 20, 20]
    for each in clusters:
        [topic] = {topics[id] for id in each.ids}
        assert len(each.words) == 8 and set(each.words) <= set(TOPICS[topic].split())
    assert cluster(messages, 3, seed=0) == cluster(messages[::-1] * 2, 3, seed=0)
    assert cluster([], 3, seed=0) == cluster(messages[:1], 3, seed=0) == []
