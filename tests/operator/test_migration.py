"""The operator meets a namespace in format 1. tests/e2e/test_upgrade.py does the same with the last release's pods."""

import json
import shlex

import pytest
import redis

from gisila.resources import QueueResource
from gisila.store import Store
from gisila.store.connection.endpoint import parse_url
from gisila.store.migration.migrate import migrate
from gisila_operator.config import OwnImage
from gisila_operator.controllers.queue import migration
from gisila_operator.runtime.conditions import fit_to_show
from testbed.manifests import manifest
from testbed.operator_process import QUICK, OperatorProcess, secret_data
from testbed.redis_server import RedisServer
from testbed.waiting import eventually_sync
from tests.operator.support import (
    ONE_CONTROL_PLANE,
    add_pool,
    add_queue,
    add_schedule,
    argo_health,
    mirrored,
    pod_spec,
    put_secret,
    wait_for_object,
    wait_for_status,
    writes_in,
)

pytestmark = ONE_CONTROL_PLANE

OWN_PODS = ("shop-beat", "shop-rose")
FORMER = {"GISILA_IMAGE": "gisila:former", "GISILA_IMAGE_PULL_SECRETS": "former-registry"}


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path, "--requirepass", "first") as server:
        yield server


@pytest.fixture
def client(server):
    with redis.Redis(port=server.port, password="first") as client:
        yield client


@pytest.fixture
def store(cluster, server):
    store = Store.connect(server.url.replace("//", "//:first@"), f"{cluster.namespace}.shop")
    yield store
    store.close_sync()


def turn_to_format_1(client, store):
    """Leaves an empty namespace with the same owner."""
    prefix = f"{{{store.namespace}}}:"
    owner = client.get(f"{prefix}owner") or "another/shop/shop"
    client.flushall()
    client.mset({f"{prefix}format": "1", f"{prefix}owner": owner})


def deployments(cluster):
    return {each["metadata"]["name"]: each["spec"] for each in cluster.list("deployments")}


def images(cluster):
    return {pod_spec(cluster.get("deployments", name))["containers"][0]["image"] for name in OWN_PODS}


def wait_for_looks(client, count=3):
    def refusals():
        return sum(each["count"] for name, each in client.info("errorstats").items() if "GISILA_OLDER" in name)

    first = refusals()
    eventually_sync(lambda: refusals() >= first + count, interval=0.05)


def test_pods_and_redis_stay_as_they_are_until_the_migration_is_done(control_plane, cluster, server, client, store):
    login = {"url": server.url, "passwordSecretRef": {"name": "login", "key": "password"}}
    put_secret(cluster, "login", password="first")
    with OperatorProcess(control_plane, **QUICK, **FORMER) as former:
        cluster.create("gisilaqueues", manifest("GisilaQueue", redis=login, dashboard={"enabled": True}))
        add_pool(cluster, "fixed", replicas=2)
        add_pool(cluster, "busy", autoscale={"minReplicas": 3, "maxReplicas": 8, "cooldown": "0s"})
        add_pool(cluster, "idle", autoscale={"maxReplicas": 8})
        eventually_sync(lambda: len(deployments(cluster)) == 5, timeout=60)
        former.stop()
    cluster.patch("workerpools", "busy", {"spec": {"autoscale": {"minReplicas": 0}}})
    before = deployments(cluster)
    idle = before.pop("idle")["template"]["metadata"]["annotations"]["gisila.dev/template"]
    cluster.patch("workerpools", "idle/status", {"status": {"provenTemplate": idle}})
    cluster.patch("deployments", "idle", {"spec": {"replicas": 0}})
    add_schedule(cluster, "tick")
    turn_to_format_1(client, store)
    changes = client.info("persistence")["rdb_changes_since_last_save"]

    client.execute_command("ACL", "SETUSER", "default", "-@scripting")
    with OperatorProcess(control_plane, **QUICK) as operator:
        cluster.wait_for("gisilaqueues", "shop", timeout=60, reason="RedisDenied")
        assert images(cluster) == {"gisila:former"}

        client.execute_command("ACL", "SETUSER", "default", "+@scripting")
        message = cluster.wait_for("gisilaqueues", "shop", "Stalled", status="True", reason="MigrationNeeded")[
            "message"
        ]
        command = shlex.split(message.partition("then run: ")[2])
        assert command[:5] == ["kubectl", "-n", cluster.namespace, "run", "shop-migrate"]
        assert "--image=gisila:dev" in command
        assert json.loads(command[command.index("--overrides") + 1])["spec"]["imagePullSecrets"] == [
            {"name": "registry"}
        ]
        assert argo_health(cluster.get("gisilaqueues", "shop")) == {"status": "Degraded", "message": message}
        cluster.wait_for("beatschedules", "tick", message="Waiting for the GisilaQueue shop (MigrationNeeded)")
        for name in ("busy", "idle"):
            wait_for_status(cluster, "workerpools", name, lambda status: "migration" in status["scaleReason"])
        wait_for_looks(client)
        writes = writes_in(control_plane, cluster)
        wait_for_looks(client)
        assert writes_in(control_plane, cluster) == writes
        after = deployments(cluster)
        assert after.pop("idle")["replicas"] == 1
        assert after == before
        assert client.info("persistence")["rdb_changes_since_last_save"] == changes

        client.execute_command("ACL", "SETUSER", "default", ">second")
        put_secret(cluster, "login", password="second")
        for name in OWN_PODS:
            wait_for_object(cluster, "deployments", name, lambda found, name=name: found["spec"] != before[name])
        assert parse_url(secret_data(cluster, "shop-gisila")["GISILA_REDIS_URL"]).password == "second"
        assert images(cluster) == {"gisila:former"}

        store.run_sync(migrate())
        eventually_sync(lambda: images(cluster) == {"gisila:dev"} and "tick" in mirrored(store))
        cluster.wait_for("gisilaqueues", "shop", "Stalled", status="False")
        operator.stop()
        assert '"level": "error"' not in operator.log


def test_a_queue_that_is_new_to_the_namespace_starts_no_pod_before_it_knows_the_owner(
    control_plane, cluster, server, client, store
):
    turn_to_format_1(client, store)
    put_secret(cluster, "login", password="first")
    add_queue(cluster, url=server.url, passwordSecretRef={"name": "login", "key": "password"})
    add_pool(cluster)
    with OperatorProcess(control_plane, **QUICK) as operator:
        message = cluster.wait_for("gisilaqueues", "shop", timeout=60, reason="MigrationNeeded")["message"]
        assert f"`gisila migrate --namespace {store.namespace}` of this release against {server.url}" in message
        cluster.wait_for("workerpools", "workers", message=f"Waiting for the GisilaQueue shop: {message}")
        assert not deployments(cluster)

        store.run_sync(migrate())
        cluster.wait_for("gisilaqueues", "shop", reason="NamespaceTaken")
        operator.stop()


@pytest.mark.parametrize(("secrets", "ending"), [(1, "gisila migrate --yes"), (20, "against redis://cache:6379/0")])
def test_the_command_is_never_cut_short(secrets, ending):
    queue = QueueResource.from_object(manifest("GisilaQueue", "q" * 46, {"namespace": "n" * 63}))
    image = OwnImage(name=f"registry.example.com/gisila:2@sha256:{'0' * 64}", pull_secrets=("registry",) * secrets)
    readiness = migration.needed(queue, parse_url("redis://cache"), f"{queue.metadata.name}-gisila", image)
    assert fit_to_show(readiness.message).endswith(ending)
