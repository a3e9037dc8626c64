import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from filterd.config.schema import Config, LabelsConfig, SpamConfig
from filterd.engine.scoring.verdict import decide, logit
from filterd.errors import NotFoundError
from filterd.mail.message import Envelope
from filterd.protocols.headers import spam_score, verdict_headers
from tests.support.engines import open_engine, pass_through, read, train
from tests.support.messages import message

ENOUGH = {"ham": 100, "spam": 25}


def spam_verdict(log_odds, sizes=ENOUGH):
    return decide(SpamConfig(), ("ham", "spam"), np.array([0, log_odds]), sizes)


@pytest.mark.parametrize(("chance", "label"), [(0.19, "ham"), (0.21, "unsure"), (0.94, "unsure"), (0.96, "spam")])
def test_thresholds(chance, label):
    assert spam_verdict(logit(chance)).label == label


@pytest.mark.parametrize("sizes", [{"ham": 49, "spam": 1000}, {"ham": 1000, "spam": 24}, {}])
def test_a_classifier_that_knows_too_little_is_unsure(sizes):
    assert {spam_verdict(log_odds, sizes).label for log_odds in (-20, 20)} == {"unsure"}


def test_a_label_with_too_few_lessons_is_never_chosen():
    config, sizes = LabelsConfig(labels=("a", "b", "c")), {"a": 5, "b": 5, "c": 4}
    assert [decide(config, config.labels, 9 * scores, sizes).label for scores in np.eye(3)] == ["a", "b", "unsure"]


@given(st.floats(-2000, 2000), st.sampled_from([ENOUGH, {}]))
def test_the_score_reaches_five_on_spam_alone(log_odds, sizes):
    verdict = spam_verdict(log_odds, sizes)
    assert (spam_score(verdict, SpamConfig()) >= 5) == (verdict.label == "spam")


def test_headers():
    verdicts = {"spam": spam_verdict(2 * logit(0.95))}
    ours = [("X-Filterd-Id", "1f"), ("X-Filterd-Spam", "spam"), ("X-Filterd-Scores", "spam: spam=0.9972 ham=0.0028")]
    common = [("X-Spam-Flag", "YES"), ("X-Spam-Status", "Yes, score=10.0 required=5.0")]
    assert verdict_headers("1f", verdicts, Config()) == ours + common
    assert verdict_headers("1f", verdicts, Config(shadow=True)) == ours
    assert "X-Spam-Flag" not in dict(verdict_headers("1f", {"spam": spam_verdict(0)}, Config()))


async def test_the_prior_shifts_the_log_odds(engine, redis_server):
    await train(engine)
    async with open_engine(redis_server.url, classifiers={"spam": {"prior": 0.1}}) as wary:
        usual, shifted = (each.classify(read("sales", 1)).verdicts["spam"].probabilities for each in (engine, wary))
    assert logit(shifted["spam"]) == pytest.approx(logit(usual["spam"]) + logit(0.1))


async def test_a_fault_in_parsing_delivers_the_message_unscored_and_logs_no_text(engine, monkeypatch, caplog):
    def fail(raw, start):
        raise ValueError(raw)

    monkeypatch.setattr("filterd.mail.mime.parse", fail)
    passage = await pass_through(engine, "smtp", b"X-Spam-Flag: YES\r\nSubject: private\r\n\r\nwords\r\n", Envelope())
    assert b"X-Filterd-Spam: unscored\r\n" in bytes(passage.copies[0].stamped)
    assert bytes(passage.copies[0].stamped).endswith(b"required=5.0\r\nSubject: private\r\n\r\nwords\r\n")
    assert engine.counters.total(("verdicts", "spam", "unscored")) == 1
    assert "ValueError" in caplog.text
    assert "private" not in caplog.text


async def test_a_large_message_that_takes_too_long_is_unscored(redis_server, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr("filterd.engine.scoring.scorer.read_message", lambda *_, **__: release.wait())
    async with open_engine(redis_server.url, scoring_timeout=0.01) as engine:
        assert (await engine.scan(b"x" * 1_000_000)).verdicts["spam"].label == "unscored"
    release.set()


async def test_an_explanation_adds_up_to_the_verdict_and_names_words(engine):
    await train(engine)
    explanation = await engine.explain("spam", read("ham", 99, body="jackpot casino lottery pills " * 3))
    chances = explanation.verdict.probabilities
    assert explanation.total == pytest.approx(np.log(chances[explanation.favoured] / chances[explanation.against]))
    assert sum(explanation.fields.values()) + explanation.bias == pytest.approx(explanation.total)
    assert {"jackpot", "casino", "lottery", "pills"} & {token.token for token in explanation.tokens}


async def test_a_message_is_recalled_from_the_history_or_the_ledger(engine):
    passed = await engine.scan(message("ham", 1), Envelope())
    await engine.teacher("spam").learn("spam", read("spam", 1), "desk")
    assert await engine.recall(passed.id.upper()) == replace(read("ham", 1), is_private=True)
    assert await engine.recall(read("spam", 1).id) == read("spam", 1)
    unrecorded = await engine.scan(message("ham", 2))
    with pytest.raises(NotFoundError, match="no recent or taught message"):
        await engine.recall(unrecorded.id)
