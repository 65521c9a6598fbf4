import pytest

from gisila.store import Store
from tests.beat.support import Rig


@pytest.fixture(params=["redis", "embedded"])
def store(request, namespace):
    is_embedded = request.param == "embedded"
    store = Store.memory(namespace) if is_embedded else Store.connect(request.getfixturevalue("redis_url"), namespace)
    yield store
    store.close_sync()


@pytest.fixture
async def rig(store):
    rig = Rig(store)
    yield rig
    await rig.beat.stop()
