import pytest


@pytest.fixture
def redis_server(fake_redis):
    """These tests need a store, but nothing that only a real server does."""
    return fake_redis
