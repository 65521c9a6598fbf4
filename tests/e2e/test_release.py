"""The operator's own pods come and go."""

from itertools import pairwise

import pytest

from testbed.manifests import manifest
from testbed.operator_process import install_chart
from testbed.pods import POD_TIMEOUT, eventually, pods_of, probe_pool, wait_until_ready, workers_of

WAIT = ["--wait", f"--timeout={POD_TIMEOUT}s"]


@pytest.fixture
def reinstalled(system):
    yield
    install_chart(system, flags=WAIT)


def leader_of(system):
    return system.get("leases", "gisila-operator")["spec"].get("holderIdentity", "").partition("_")[0]


@pytest.mark.usefixtures("reinstalled")
def test_workers_schedules_and_tasks_outlast_failover_upgrade_and_reinstall(system, cluster, ledger, producer):
    tick = manifest("BeatSchedule", "tick", task="probe.mark", args=["tick"], every="1s", catchUp="All")
    cluster.apply(probe_pool(cluster), tick)
    wait_until_ready(cluster, "gisila", "--all")
    workers = workers_of(cluster).keys()
    producer.send_sync("probe.hold", args=["running"])
    producer.send_sync("probe.mark", args=["queued"], queue="later")

    leader = eventually(lambda: leader_of(system))
    system.kubectl("delete", "pod", leader)
    eventually(lambda: leader_of(system) in pods_of(system, None))

    install_chart(system, "image.repository=docker.io/library/gisila", flags=WAIT)
    beats = "app.kubernetes.io/component=beat"
    eventually(
        lambda: (
            {pod["spec"]["containers"][0]["image"] for pod in pods_of(cluster, beats).values()}
            == {"docker.io/library/gisila:dev"}
        )
    )

    system.helm("uninstall", "gisila", "--wait")
    eventually(lambda: not system.list("pods"))
    ticks = len(ledger.entries(label="tick"))
    eventually(lambda: len(ledger.entries(label="tick")) > ticks + 2)

    install_chart(system, flags=WAIT)
    cluster.apply(probe_pool(cluster, "second", queues=["later"]))
    eventually(lambda: ledger.entries(label="queued"))
    ledger.release("running")
    eventually(lambda: ledger.entries("finished"))

    assert workers_of(cluster).keys() == workers
    assert len(ledger.entries("started")) == 1
    slots = sorted(each["slot"] for each in ledger.entries(label="tick"))
    assert {later - earlier for earlier, later in pairwise(slots)} == {1}


@pytest.mark.usefixtures("reinstalled", "producer")
def test_a_namespace_is_deleted_by_itself_after_the_operator_and_redis_are_gone(system, cluster):
    # If a pod takes five seconds to go, Kubernetes looks at its namespace again only after half the grace period.
    pool = probe_pool(cluster, drainTimeout="1m")
    cluster.apply(pool, manifest("BeatSchedule", task="probe.mark", args=["tick"]))
    wait_until_ready(cluster, "gisila", "--all")
    system.helm("uninstall", "gisila", "--wait")
    cluster.kubectl("delete", "pod", "plain")

    cluster.kubectl("delete", "namespace", cluster.namespace, f"--timeout={POD_TIMEOUT}s")

    assert cluster.request("GET", f"/api/v1/namespaces/{cluster.namespace}") is None
