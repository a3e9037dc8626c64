import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from filterd.config.schema import SpamConfig
from filterd.engine.learning import caution
from filterd.engine.learning.caution import MIN_CONFIDENCE, confidence, in_order_of_teaching
from filterd.engine.learning.schedule import caution_is_outdated
from filterd.engine.quality.status import read_status
from filterd.engine.scoring.classifier import first_generation
from filterd.store.ledger import LabelledExcerpt
from filterd.toolbox.models import ScratchModel
from tests.support.engines import assert_consistent, open_engine, read

HAM, SPAM = [("ham", 0.25)], [("spam", 0.25)]


@given(st.lists(st.tuples(st.sampled_from(["ham", "spam"]), st.floats(0, 0.4)), max_size=300))
def test_ham_never_lowers_confidence_and_spam_never_raises_it(lessons):
    assert MIN_CONFIDENCE <= confidence(lessons + SPAM) <= confidence(lessons) <= confidence(lessons + HAM) <= 1


def test_teaching_ham_ends_the_caution():
    reported = 40 * HAM + 160 * SPAM
    assert confidence(reported) < 0.5
    assert confidence(reported + 20 * HAM) == 1


@pytest.mark.parametrize("lessons", [400 * HAM + 500 * SPAM, 20 * SPAM + 400 * HAM, 2 * HAM + 8 * SPAM])
def test_even_folders_much_ham_and_a_first_few_lessons_call_for_none(lessons):
    assert confidence(lessons) > 0.98


@pytest.mark.parametrize(
    ("known", "ham", "spam", "due"),
    [
        (100, 101, 116, True),
        (100, 101, 115, False),
        (100, 110, 125, False),
        (2000, 100, 2160, True),
        (2000, 100, 2159, False),
    ],
)
def test_spam_reports_alone_bring_a_refit_forward(known, ham, spam, due):
    generation = replace(first_generation(SpamConfig()), sizes={"ham": 100, "spam": known})
    assert caution_is_outdated({"ham": ham, "spam": spam}, generation) == due


@pytest.mark.parametrize(("factor", "ham", "due"), [(0.6, 116, True), (0.6, 115, False), (1, 116, False)])
def test_ham_brings_a_cautious_models_refit_forward(factor, ham, due):
    generation = replace(first_generation(SpamConfig()), sizes={"ham": 100, "spam": 400}, confidence=factor)
    assert caution_is_outdated({"ham": ham, "spam": 400}, generation) == due


def test_much_ham_goes_stale_while_only_spam_is_reported():
    reported = 200 * (SPAM + HAM) + 80 * SPAM
    assert confidence(reported) < 0.65
    assert confidence(reported + 4 * HAM) > 0.99


@pytest.mark.parametrize(("rank", "factor"), [("ruling", MIN_CONFIDENCE), ("bulk", 1)])
async def test_spam_that_follows_all_ham_brings_caution_unless_both_are_folders(
    redis_server, monkeypatch, rank, factor
):
    monkeypatch.setattr(caution, "CAUTION", 500)
    ham = [("ham", read("ham", seed)) for seed in range(2)]
    spam = [("spam", read(topic, seed)) for topic in ("spam", "billing", "sales", "support") for seed in range(3)]
    found = []
    for order in ham + spam, spam + ham:
        redis_server.client.flushall()
        async with open_engine(redis_server.url) as engine:
            for label, message in order:
                await engine.teacher("spam").learn(label, message, "desk", rank)
            found.append((await engine.refit("spam")).weights)
            await assert_consistent(engine)
            status = (await read_status(engine)).classifiers["spam"]
            assert status.confidence == pytest.approx(factor if order[0] in ham else 1, rel=0.01)
            assert any("teach recent ham" in advice for advice in status.advice) == (status.confidence < 0.9)
    ham_first, spam_first = found
    assert ham_first.fields == pytest.approx([factor * weight for weight in spam_first.fields], rel=0.01)
    if rank == "bulk":
        model = ScratchModel(SpamConfig())
        model.learn_all(ham + spam)
        assert model.classifier.bayes.weights == ham_first == spam_first


def test_a_folder_that_is_taught_every_night_keeps_its_place():
    times = {"c": 0, "a": 60, "d": 86400, "b": 2 * 86400}
    lessons = {id: LabelledExcerpt("spam", b"", time, "bulk") for id, time in times.items()}
    assert in_order_of_teaching(lessons) == ["a", "c", "d", "b"]
