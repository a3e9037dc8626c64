import numpy as np
import pytest

from filterd import metrics
from filterd.mail.message import Envelope
from filterd.protocols.headers import spam_score
from tests.support.engines import open_engine, read, train
from tests.support.messages import message

RULES = [
    {"name": "office", "label": "ham", "has": ["client:192.0.2.0/24"]},
    {"name": "watches", "label": "spam", "weight": 2, "has": ["replica"], "but_not": ["database"]},
]
OFFICE = Envelope(client="192.0.2.7")


@pytest.fixture
async def ruled(redis_server):
    async with open_engine(redis_server.url, classifiers={"spam": {"rules": RULES}}) as engine:
        await train(engine)
        yield engine


async def test_an_ordered_rule_decides_and_explain_names_it_but_a_person_comes_first(ruled):
    verdict = (await ruled.scan(message("spam", 100), OFFICE)).verdicts["spam"]
    assert (verdict.label, verdict.reason, verdict.rules) == ("ham", "rule", ("office",))
    assert spam_score(verdict, ruled.config.classifiers.spam) < 5
    explanation = await ruled.explain("spam", await ruled.recall(read("spam", 100).id))
    assert ([rule.name for rule in explanation.rules], explanation.verdict) == (["office"], verdict)
    await ruled.teacher("spam").learn("spam", read("spam", 100), "desk")
    assert (await ruled.scan(message("spam", 100), OFFICE)).verdicts["spam"].label == "spam"


async def test_a_weighted_rule_adds_to_the_log_odds(ruled, engine):
    await engine.sync()
    offer = read("sales", 1, body="replica watches")
    with_rule, without = (each.classify(offer).verdicts["spam"].probabilities for each in (ruled, engine))
    assert np.log(with_rule["spam"] / with_rule["ham"] * without["ham"] / without["spam"]) == pytest.approx(2)
    assert abs((await ruled.explain("spam", offer)).weighted_rules) == pytest.approx(2)


async def test_each_rule_has_its_hits_and_its_precision(ruled):
    for seed in range(100, 104):
        await ruled.scan(message("ham", seed), OFFICE)
    assert (await ruled.status()).classifiers["spam"].window.rules["office"].precision.value is None
    await ruled.teacher("spam").learn("spam", read("ham", 100), "desk")
    scraped = (await metrics.scrape(ruled)).decode()
    assert 'filterd_rule_hits_total{classifier="spam",rule="office"} 4.0' in scraped
    assert 'filterd_rule_precision{basis="reported",classifier="spam",rule="office"} 0.75' in scraped
    assert 'filterd_rule_precision{basis="reported",classifier="spam",rule="watches"}' not in scraped
