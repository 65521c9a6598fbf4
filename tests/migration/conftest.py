from datetime import timedelta

import pytest

from tests.faults.stored_data import WRITTEN_AT
from tests.migration.midway import shop
from tests.support.redis_server import RedisServer
from tests.support.redis_setups import client_of


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server


@pytest.fixture
def client(server):
    with client_of(server) as client:
        client.set("{shop}:format", 1)
        yield client


@pytest.fixture
def app(server):
    app = shop(server.url, WRITTEN_AT + timedelta(days=1))
    yield app
    app.close_sync()
