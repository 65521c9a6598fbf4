"""The autoscaler against a real API server and Redis. The tests play the Deployment's controllers and its workers."""

import pytest

from gisila.protocol.termination_log import naming_worker
from gisila.store import Store
from gisila.store.tasks.demand import read_demand
from gisila.store.workers import leases
from gisila.store.workers.catalog import KnownTask, forget_catalog, publish_catalog
from gisila_operator.controllers.pool.remove_pods import DELETION_COST
from testbed.manifests import manifest
from testbed.redis_server import RedisServer
from testbed.waiting import eventually_sync
from tests.operator.support import (
    ONE_CONTROL_PLANE,
    add_pool,
    add_queue,
    report_pods,
    wait_for_object,
    wait_for_polls,
    wait_for_status,
    writes_in,
)
from tests.store.actors import Claimer, put

pytestmark = [ONE_CONTROL_PLANE, pytest.mark.usefixtures("operator")]
QUICK = {"maxReplicas": 8, "targetWait": "1s", "cooldown": "0s"}


class Workers:
    """The pool `workers`, on the queue `q`."""

    def __init__(self, cluster, store):
        self.cluster = cluster
        self.store = store

    def create(self, **spec):
        add_pool(self.cluster, **{"queues": ["q"], "autoscale": QUICK} | spec)
        wait_for_object(self.cluster, "deployments", "workers")  # or the catalog would be pruned, as that of no pool
        self.store.run_sync(publish_catalog("workers", {"t": KnownTask("q")}))

    def edit(self, **spec):
        generation = self.cluster.patch("workerpools", "workers", {"spec": spec})["metadata"]["generation"]
        wait_for_status(
            self.cluster, "workerpools", "workers", lambda status: status["observedGeneration"] == generation
        )

    def send_long_tasks(self, count):
        Claimer(self.store, lease=600_000).renew(1, {"q": {"runs|t": 1, "run_microseconds|t": 60_000_000}})
        put(self.store, count)

    def start(self, name):
        """A ready pod of the present template, and its worker."""
        template = wait_for_object(self.cluster, "deployments", "workers")["spec"]["template"]
        worker = Claimer(self.store, lease=600_000, identity=leases.Identity(pool="workers", pod=name))
        spec = template["spec"] | {"serviceAccountName": "default"}
        self.cluster.create("pods", {"metadata": template["metadata"] | {"name": name}, "spec": spec})
        self.set_status(name, phase="Running", conditions=[{"type": "Ready", "status": "True"}])
        return worker

    def set_status(self, pod, **status):
        self.cluster.patch("pods", f"{pod}/status", {"status": status})

    @property
    def replicas(self):
        return self.cluster.get("deployments", "workers")["spec"]["replicas"]

    def wait_for(self, replicas, reason=""):
        status = {}

        def holds(latest):
            status.update(latest)
            return latest.get("desiredReplicas") == replicas and reason in latest["scaleReason"]

        try:
            wait_for_status(self.cluster, "workerpools", "workers", holds)
        except AssertionError:
            pytest.fail(f"never {replicas} pods because of {reason!r}: {status}")
        assert self.replicas == replicas

    def retired(self):
        return {worker.identity.pod for worker in self.store.run_sync(leases.list_workers()) if worker.is_retired}

    def marked(self):
        pods = [pod["metadata"] for pod in self.cluster.list("pods")]
        return {pod["name"] for pod in pods if DELETION_COST in pod["annotations"]}


@pytest.fixture(autouse=True)
def _service_account(cluster):
    cluster.create("serviceaccounts", {"metadata": {"name": "default"}})


@pytest.fixture
def workers(cluster, store, queue):
    return Workers(cluster, store)


def test_a_pool_goes_to_zero_only_with_a_proven_template_and_published_tasks(
    control_plane, cluster, workers, raw_redis
):
    workers.create()
    workers.wait_for(1, "One pod shows that the pod template works")
    report_pods(cluster, "workers", readyReplicas=0)
    cluster.wait_for("workerpools", "workers", status="False", reason="PodsNotReady")

    workers.start("first")
    report_pods(cluster, "workers")
    workers.wait_for(0, "No task is waiting")
    cluster.delete("pods", "first")
    report_pods(cluster, "workers")
    cluster.wait_for("workerpools", "workers", status="True", reason="ScaledToZero")
    wait_for_polls(raw_redis)
    writes = writes_in(control_plane, cluster)
    wait_for_polls(raw_redis)
    assert writes_in(control_plane, cluster) == writes
    assert [event["message"][:17] for event in cluster.events("workers", "ScaledIn")] == ["From 1 to 0 pods."]

    workers.store.run_sync(forget_catalog("workers"))
    workers.wait_for(1, "which tasks it knows")
    report_pods(cluster, "workers", replicas=0, readyReplicas=0, updatedReplicas=0)
    workers.store.run_sync(publish_catalog("workers", {}))
    workers.wait_for(0)

    workers.edit(image="shop:broken")
    assert workers.replicas == 1


def test_a_busy_worker_is_retired_taken_back_and_removed_only_when_idle(cluster, workers):
    workers.create(autoscale=QUICK | {"minReplicas": 3})
    workers.wait_for(3)
    claimers = {name: workers.start(name) for name in ("a", "b", "c")}
    report_pods(cluster, "workers")
    put(workers.store, 3)
    claimers["a"].take(2)
    held = claimers["b"].take(1)

    workers.edit(autoscale={"minReplicas": 0})
    workers.wait_for(2)
    assert (workers.retired(), workers.marked()) == ({"b", "c"}, {"c"})
    cluster.delete("pods", "c")
    claimers["c"].recover(only_if_expired=False)
    report_pods(cluster, "workers")
    workers.wait_for(2, "waiting for the tasks on b to end")

    workers.send_long_tasks(20)
    eventually_sync(lambda: not workers.retired())
    assert workers.replicas == 2

    claimers["a"].take(0, succeeded=claimers["a"].take(20))
    eventually_sync(lambda: workers.retired() == {"b"})
    assert (workers.replicas, workers.marked()) == (2, set())
    claimers["b"].take(0, succeeded=held)
    workers.wait_for(1, "2 running in q")
    assert workers.marked() == {"b"}


def test_a_pool_does_not_shrink_during_a_rollout(cluster, workers):
    workers.create(autoscale=QUICK | {"minReplicas": 2})
    workers.wait_for(2)
    for name in ("a", "b"):
        workers.start(name)
    workers.edit(image="shop:next", autoscale={"minReplicas": 0})
    report_pods(cluster, "workers", updatedReplicas=0)
    workers.wait_for(2, "waiting for the rollout to finish")
    assert (workers.retired(), workers.marked()) == (set(), set())


def test_eight_pods_stay_through_another_apply_a_toggle_and_an_outage(control_plane, cluster, tmp_path):
    pool = manifest("WorkerPool", "workers", queues=["q"], autoscale=QUICK)
    with RedisServer(tmp_path) as redis:
        add_queue(cluster, url=redis.url)
        workers = Workers(cluster, Store.connect(redis.url, f"{cluster.namespace}.shop"))
        workers.send_long_tasks(200)
        cluster.apply(pool)
        workers.wait_for(8, "200 tasks of about 1m waiting in q; the pool is at maxReplicas")
        report_pods(cluster, "workers", replicas=0, readyReplicas=0, updatedReplicas=0)  # so it could shrink at once
        generation = cluster.get("deployments", "workers")["metadata"]["generation"]

        assert "unchanged" in cluster.apply(pool)
        assert cluster.get("workerpools", "workers")["metadata"]["generation"] == 1
        workers.edit(autoscale=None)
        workers.wait_for(8, "spec.autoscale was removed")
        workers.edit(autoscale=QUICK)
        workers.store.close_sync()
        redis.kill()
        workers.wait_for(8, "Redis cannot be read")
        assert cluster.get("deployments", "workers")["metadata"]["generation"] == generation

    workers.edit(autoscale=None, replicas=3)
    workers.wait_for(3, "Set by spec.replicas")


def test_only_the_lease_of_the_terminated_process_is_freed(cluster, workers, tmp_path):
    workers.create(autoscale=...)
    dead = workers.start("pod")
    successor = Claimer(workers.store, lease=600_000, identity=leases.Identity(pool="workers", pod="pod"))
    put(workers.store, 2)
    (interrupted,), _ = dead.take(1), successor.take(1)
    with naming_worker(tmp_path / "log") as on_lease:
        on_lease(dead.id)
        ending = {"reason": "OOMKilled", "exitCode": 137, "message": (tmp_path / "log").read_text()}

    container = {"name": "worker", "image": "shop:dev", "imageID": "", "ready": True, "restartCount": 1}
    workers.set_status("pod", containerStatuses=[container | {"lastState": {"terminated": ending}}])

    (again,) = eventually_sync(lambda: successor.take(1))
    assert again.message.id == interrupted.message.id
    assert "OOMKilled" in again.message.note
    assert [(worker.id, worker.held) for worker in workers.store.run_sync(leases.list_workers())] == [(successor.id, 2)]


def test_an_expired_lease_is_freed_with_no_worker_to_do_it(workers):
    workers.create()
    put(workers.store)
    Claimer(workers.store, lease=300).take(1)
    eventually_sync(lambda: workers.store.run_sync(read_demand()).queues["q"].ready == 1)
