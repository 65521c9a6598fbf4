"""The operator runs as a process, under the chart's RBAC, against an API server that has no controllers."""

import pytest

from gisila.resources import KINDS
from gisila.store import Store
from testbed.api_server import ApiServer
from testbed.manifests import manifest
from testbed.operator_process import QUICK, OperatorProcess, install_chart


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    """Not the shared `api_server`, because Helm refuses CRDs that kubectl has applied."""
    with ApiServer(tmp_path_factory.mktemp("control-plane")) as server:
        install_chart(server.cluster, "imagePullSecrets[0].name=registry")
        yield server


@pytest.fixture(scope="module")
def operator(control_plane):
    with OperatorProcess(control_plane, **QUICK) as process:
        yield process.wait_until_leading()
        process.stop()
        assert '"level": "error"' not in process.log


@pytest.fixture
def cluster(control_plane):
    """A fresh namespace."""
    cluster = control_plane.cluster.new_namespace()
    yield cluster
    for model in KINDS.values():
        cluster.request("DELETE", cluster.path(model.plural))


@pytest.fixture
def queue(cluster, redis_url):
    """The GisilaQueue `shop`, on the shared Redis. It wants no beat pod, since none could get ready."""
    return cluster.create("gisilaqueues", manifest("GisilaQueue", redis={"url": redis_url}, beat={"replicas": 0}))


@pytest.fixture
def store(cluster, redis_url):
    """The Redis namespace of `queue`."""
    store = Store.connect(redis_url, f"{cluster.namespace}.shop")
    yield store
    store.close_sync()
