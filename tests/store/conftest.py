import pytest

from gisila.store import Store
from testbed.redis_server import RedisServer
from testbed.redis_setups import release


@pytest.fixture(scope="session", params=["redis-8", "redis-6.2", "valkey", "embedded"])
def store_url(request, tmp_path_factory):
    if request.param == "embedded":
        yield None
        return
    with RedisServer(tmp_path_factory.mktemp(request.param), program=release(request.param)) as server:
        yield server.url


@pytest.fixture
def store(store_url, namespace):
    store = Store.connect(store_url, namespace) if store_url else Store.memory(namespace)
    yield store
    store.close_sync()
