import pytest

from tests.beat.support import Rig
from tests.store.conftest import store, store_url  # noqa: F401


@pytest.fixture
async def rig(store):  # noqa: F811
    rig = Rig(store)
    yield rig
    await rig.beat.stop()
