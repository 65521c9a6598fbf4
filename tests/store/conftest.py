import pytest

from gisila.store import Store


@pytest.fixture(params=["redis", "embedded"])
def store(request, namespace):
    if request.param == "embedded":
        store = Store.memory(namespace)
    else:
        store = Store.connect(request.getfixturevalue("redis_url"), namespace)
    yield store
    store.close_sync()
