"""Operators that stop, start, lose the API server or meet each other. Each test starts its own."""

import json
import signal
import time

import pytest

from gisila.store.tasks.demand import read_demand
from testbed.api_server import ApiServer
from testbed.cluster import Cluster
from testbed.manifests import manifest
from testbed.operator_process import QUICK, SYSTEM, OperatorProcess, install_chart
from testbed.waiting import eventually_sync
from tests.operator.support import (
    ONE_CONTROL_PLANE,
    add_known_tasks,
    add_pool,
    add_queue,
    add_schedule,
    mirrored,
    pod_spec,
    report_pods,
    start_beat,
    wait_for_object,
    wait_for_polls,
    writes_in,
)
from tests.support.fault_proxy import FaultProxy

pytestmark = ONE_CONTROL_PLANE


@pytest.fixture(autouse=True)
def _no_former_leader(control_plane):
    yield
    Cluster(control_plane.cluster.kubeconfig, SYSTEM).delete("leases", "gisila-operator")


def test_what_changed_while_it_was_down_takes_effect(control_plane, cluster, queue, store, tmp_path):
    def queued(name):
        return store.run_sync(read_demand([name])).queues[name].ready

    with OperatorProcess(control_plane, **QUICK) as first:
        add_schedule(cluster, "a", every="100ms", queue="a")
        add_schedule(cluster, "replaced", every="1h", queue="old")
        eventually_sync(lambda: len(mirrored(store)) == 2)
        wait_for_object(cluster, "deployments", "shop-beat")
        first.stop()
    for name in ("a", "replaced"):
        cluster.delete("beatschedules", name)
    add_schedule(cluster, "b", every="100ms", queue="b")
    add_schedule(cluster, "replaced", every="1h", queue="new")

    with start_beat(cluster, tmp_path):
        eventually_sync(lambda: queued("a") > 2)  # schedules go on with no operator
        with OperatorProcess(control_plane, **QUICK):
            wanted = {"b": "b", "replaced": "new"}
            eventually_sync(lambda: {name: state.queue for name, state in mirrored(store).items()} == wanted)
        of_a, of_b = queued("a"), queued("b")
        eventually_sync(lambda: queued("b") > of_b + 3)
        assert queued("a") == of_a


def test_a_restart_changes_nothing_and_an_upgrade_rolls_no_worker(control_plane, cluster, queue, store, raw_redis):
    def versions():
        kinds = ("gisilaqueues", "workerpools", "beatschedules", "deployments", "statefulsets", "services", "secrets")
        everything = [(kind, each["metadata"]) for kind in (*kinds, "events") for each in cluster.list(kind)]
        return {(kind, metadata["name"]): metadata["resourceVersion"] for kind, metadata in everything}

    with OperatorProcess(control_plane, **QUICK) as first:
        cluster.create("gisilaqueues", manifest("GisilaQueue", "managed"))
        add_known_tasks(cluster, store)
        add_schedule(cluster, "rare", every=..., cron="0 0 29 2 *")
        report_pods(cluster, "workers")
        cluster.wait_for("workerpools", "workers")
        cluster.wait_for("beatschedules", "rare")
        cluster.wait_for("gisilaqueues", "managed", reason="RedisStarting")
        wait_for_polls(raw_redis)
        first.stop()
    before = versions()

    with OperatorProcess(control_plane, **QUICK, GISILA_RESYNC_PERIOD="300ms") as second:
        second.wait_until_leading()
        wait_for_polls(raw_redis)
        assert versions() == before
        writes = writes_in(control_plane, cluster)
        wait_for_polls(raw_redis, 5)
        assert writes_in(control_plane, cluster) == writes
        second.stop()

    with OperatorProcess(control_plane, **QUICK, GISILA_IMAGE="gisila:next"):
        wait_for_object(
            cluster, "deployments", "shop-beat", lambda it: pod_spec(it)["containers"][0]["image"] == "gisila:next"
        )
        wait_for_polls(raw_redis)
    for untouched in [("deployments", "workers"), ("statefulsets", "managed-redis")]:
        assert versions()[untouched] == before[untouched]


def test_the_standby_takes_over_and_a_stopped_leader_does_not_act_when_continued(control_plane, cluster, queue, store):
    # With a Lease this long, only its release can make way for the second replica in time.
    patient, hasty = (QUICK | {"GISILA_LEASE_DURATION": duration} for duration in ("10m", "5s"))
    with OperatorProcess(control_plane, **patient) as first:
        first.wait_until_leading()
        with OperatorProcess(control_plane, **hasty) as second, OperatorProcess(control_plane, **hasty) as third:
            assert not second.wait_until_ready().is_leading
            assert not third.wait_until_ready().is_leading
            first.stop()
            eventually_sync(lambda: second.is_leading or third.is_leading)
            leader, standby = (second, third) if second.is_leading else (third, second)

            leader.process.send_signal(signal.SIGSTOP)
            add_schedule(cluster, "meanwhile")
            eventually_sync(lambda: "meanwhile" in mirrored(store))
            assert standby.is_leading
            cluster.delete("beatschedules", "meanwhile")
            eventually_sync(lambda: not mirrored(store))

            leader.process.send_signal(signal.SIGCONT)
            eventually_sync(lambda: not leader.is_leading)
            assert not mirrored(store)


def test_a_leader_that_cannot_renew_stops_before_the_lease_can_pass(control_plane, cluster):
    settings = QUICK | {"GISILA_LEASE_DURATION": "6s", "GISILA_WATCH_TIMEOUT": "2s"}
    with (
        FaultProxy(control_plane.port) as proxy,
        OperatorProcess(control_plane, through_port=proxy.port, **settings) as cut,
    ):
        cut.wait_until_leading()
        with OperatorProcess(control_plane, **settings) as standby:
            standby.wait_until_ready()
            proxy.silences_new_connections = True
            proxy.silence()

            eventually_sync(lambda: standby.is_leading)

            assert not cut.is_leading
            eventually_sync(lambda: cut.probe("/readyz") == 503)
            assert cut.probe("/livez") == 200  # a restart would not bring the API server back
            proxy.silences_new_connections = False
            proxy.reset()
            assert not cut.wait_until_ready().is_leading


def test_an_edit_gets_past_watches_that_a_proxy_holds_open(control_plane, cluster, queue, store):
    settings = QUICK | {"GISILA_WATCH_TIMEOUT": "2s", "GISILA_RESYNC_PERIOD": "1h"}
    with FaultProxy(control_plane.port) as proxy, OperatorProcess(control_plane, through_port=proxy.port, **settings):
        add_schedule(cluster, "edited")
        cluster.wait_for("beatschedules", "edited", reason="QueueNotConsumed")

        proxy.silence()
        edited_at = time.monotonic()
        cluster.patch("beatschedules", "edited", {"spec": {"every": "7s"}})

        eventually_sync(lambda: mirrored(store)["edited"].description == "Every 7s")
        assert time.monotonic() - edited_at < 10


def test_a_deletion_that_no_watch_reports_is_noticed_after_an_outage(control_plane, cluster, queue, store):
    with FaultProxy(control_plane.port) as proxy, OperatorProcess(control_plane, through_port=proxy.port) as operator:
        add_schedule(cluster, "doomed")
        operator.wait_until_ready()
        cluster.wait_for("beatschedules", "doomed", reason="QueueNotConsumed")
        proxy.silences_new_connections = True
        proxy.silence()

        cluster.delete("beatschedules", "doomed")
        control_plane.restart()
        proxy.silences_new_connections = False
        proxy.reset()

        eventually_sync(lambda: not mirrored(store), timeout=60)


def test_it_works_with_roles_alone_and_only_in_its_namespaces(control_plane, cluster, queue, store, redis_url):
    home, outside = control_plane.cluster.new_namespace(), control_plane.cluster.new_namespace()
    install_chart(home, "crds.install=false", f"watchNamespaces={{{cluster.namespace}}}", namespace=home.namespace)
    add_queue(outside, url=redis_url)

    with OperatorProcess(control_plane, home.namespace, **QUICK) as narrow:
        add_known_tasks(cluster, store)
        add_schedule(cluster, "inside")
        cluster.wait_for("beatschedules", "inside")
        wait_for_object(cluster, "deployments", "workers")
        cluster.wait_for("gisilaqueues", "shop", "NamespaceClaimed")
        narrow.wait_until_ready().stop()
    assert '"level": "error"' not in narrow.log
    assert outside.get("gisilaqueues", "shop")["status"] == {"observedGeneration": -1}
    outside.delete("gisilaqueues", "shop")

    # With wider rights it knows the cluster by another uid, and must not take its own queue for a stranger.
    former = cluster.get("gisilaqueues", "shop")["status"]["owner"]
    with OperatorProcess(control_plane, **QUICK):
        wait_for_object(cluster, "gisilaqueues", "shop", lambda found: found["status"]["owner"] != former)
        assert cluster.condition("gisilaqueues", "shop", "NamespaceClaimed")["status"] == "True"


def test_a_second_cluster_on_the_same_redis_stalls_until_told_to_take_over(
    control_plane, cluster, queue, store, redis_url, raw_redis, tmp_path
):
    def wait_for_pods(where, count):
        wait_for_object(where, "deployments", "workers", lambda found: found["spec"]["replicas"] == count)

    with ApiServer(tmp_path) as other_server, OperatorProcess(control_plane, **QUICK):
        add_pool(cluster)
        add_schedule(cluster, "same")
        add_schedule(cluster, "only-first")
        first_schedules = eventually_sync(lambda: len(found := mirrored(store)) == 2 and found)
        cluster.wait_for("gisilaqueues", "shop", "NamespaceClaimed")
        first_owner = cluster.get("gisilaqueues", "shop")["status"]["owner"]

        install_chart(other_server.cluster)
        other_server.cluster.create("namespaces", {"metadata": {"name": cluster.namespace}})
        other = Cluster(other_server.cluster.kubeconfig, cluster.namespace)
        with OperatorProcess(other_server, **QUICK) as other_operator:
            other_operator.wait_until_leading()
            add_queue(other, url=redis_url)
            add_pool(other)
            uid = add_schedule(other, "same")["metadata"]["uid"]

            assert first_owner in other.wait_for("gisilaqueues", "shop", "Stalled")["message"]
            other.wait_for("workerpools", "workers", "Stalled")
            other.wait_for("beatschedules", "same", message="Waiting for the GisilaQueue shop (NamespaceTaken)")
            assert other.list("deployments") == other.list("secrets") == []
            assert mirrored(store) == first_schedules

            other.patch("gisilaqueues", "shop", {"spec": {"redis": {"takeOverFrom": first_owner}}})

            cluster.wait_for("gisilaqueues", "shop", "Stalled", status="True", reason="NamespaceTaken")
            wait_for_pods(cluster, 0)
            wait_for_pods(other, 1)
            eventually_sync(lambda: {name: state.uid for name, state in mirrored(store).items()} == {"same": uid})

            # If Redis forgets its owner, the stalled queue does not slip in.
            other_operator.stop()
            raw_redis.delete(f"{{{store.namespace}}}:owner")
            cluster.patch("gisilaqueues", "shop/status", {"status": {"schedules": 99}})  # to see it reconciled
            wait_for_object(cluster, "gisilaqueues", "shop", lambda found: found["status"]["schedules"] == 2)
            assert raw_redis.get(f"{{{store.namespace}}}:owner") is None


def test_arguments_nested_deeper_than_python_reads_by_default_do_not_stop_it(control_plane, cluster, queue, store):
    def add_deep(name):
        text = json.dumps(manifest("BeatSchedule", name, args="DEEP")).replace('"DEEP"', "[" * 9000 + "]" * 9000)
        cluster.kubectl("create", "-f", "-", stdin=text)

    try:
        add_deep("listed")
        with OperatorProcess(control_plane, **QUICK) as operator:
            operator.wait_until_leading()
            add_deep("watched")
            add_schedule(cluster, "ordinary")
            eventually_sync(lambda: "ordinary" in mirrored(store))
            cluster.kubectl("wait", "--for=condition=Stalled", "gbs/listed", "gbs/watched")
    finally:
        cluster.kubectl("delete", "gbs", "--all")
