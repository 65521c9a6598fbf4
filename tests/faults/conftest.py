from contextlib import ExitStack

import pytest

from testbed.redis_server import RedisServer
from testbed.redis_setups import DURABLE
from tests.faults.rig import Rig
from tests.support.fault_proxy import FaultProxy


@pytest.fixture
def server(tmp_path):
    """A Redis of the test's own, which keeps its data over a restart."""
    with RedisServer(tmp_path, *DURABLE) as server:
        yield server


@pytest.fixture
def proxy(server):
    with FaultProxy(server.port) as proxy:
        yield proxy


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connect(url, **settings):
            rig = Rig(url, **settings)
            stack.callback(rig.app.close_sync)
            return rig

        yield connect
