import pytest

from tests.support.engines import open_engine, train
from tests.support.messages import AUTHSERV_ID


@pytest.fixture
async def engine(redis_server):
    async with open_engine(redis_server.url, authserv_id=AUTHSERV_ID) as engine:
        await train(engine)
        yield engine
