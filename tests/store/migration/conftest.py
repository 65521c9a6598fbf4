from datetime import timedelta

import pytest

from testbed.redis_server import RedisServer
from testbed.redis_setups import client_of
from tests.faults.stored_data import WRITTEN_AT
from tests.store.migration.midway import shop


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
