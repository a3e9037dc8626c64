import numpy as np
import pytest

from filterd.engine import InMemoryClassifier
from filterd.engine.scoring.signals import SIGNALS
from filterd.mail.message import Envelope
from filterd.mail.reader import read_message
from tests.support.engines import read, train
from tests.support.messages import lessons


async def test_a_signal_in_the_list_counts_in_verdicts_explanations_and_evaluation(engine, monkeypatch):
    await train(engine)
    in_memory, probe = InMemoryClassifier(engine.config.classifiers.spam), read("ham", 100)
    in_memory.learn_all((label, read_message(raw)) for label, raw in lessons(20))
    before = await engine.explain("spam", probe)
    assert (before.verdict.label, before.contributions) == ("ham", {"lessons": before.total})

    monkeypatch.setitem(SIGNALS, "hunch", lambda *_: np.array([0.0, 100.0]))
    after = await engine.explain("spam", probe)
    assert after.contributions == pytest.approx({"lessons": -before.total, "hunch": 100})
    assert after.total == pytest.approx(100 - before.total)
    assert engine.classify(probe).verdicts["spam"] == in_memory.classify(probe)[0] == after.verdict
    assert after.verdict.label == "spam"


async def test_a_message_has_a_verdict_for_each_recipient_and_the_sites_where_they_differ(engine):
    await train(engine)
    probe = read("ham", 100)
    await engine.teacher("spam").learn("spam", probe, "first@example.org", "report")
    result = engine.classify(probe, Envelope(recipients=("first@example.org", "second@example.org")))
    assert [each["spam"].label for each in result.by_recipient] == ["spam", "ham"]
    assert result.verdicts == result.site == result.by_recipient[1]
