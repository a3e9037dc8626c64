import asyncio

from filterd.engine.learning.refit import FIRST_REFIT
from filterd.trainer import loop as trainer
from tests.support.engines import open_engine, read


async def test_lessons_end_the_trainers_rest(redis_server, monkeypatch):
    monkeypatch.setattr(trainer, "POLL", 0.01)
    monkeypatch.setattr(trainer, "POLLS_A_ROUND", 10**6)
    async with open_engine(redis_server.url) as engine, asyncio.timeout(30):
        training = asyncio.create_task(trainer.train_forever(engine))
        for seed in range(FIRST_REFIT):
            await engine.teacher("spam").learn("ham", read("ham", seed), "desk")
        while not (generation := (await engine.replicas["spam"].state()).generation).number:
            await asyncio.sleep(0.01)
        training.cancel()
    assert generation.sizes == {"ham": FIRST_REFIT}
