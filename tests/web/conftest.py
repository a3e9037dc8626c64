import pytest

from tests.support.dashboard import open_dashboard


@pytest.fixture
def redis_server(fake_redis):
    """These tests need a store, but nothing that only a real server does."""
    return fake_redis


@pytest.fixture
async def dashboard(redis_server):
    async with open_dashboard(redis_server.url) as dashboard:
        yield dashboard


@pytest.fixture
async def admin(dashboard):
    return await dashboard.visitor("admin")
