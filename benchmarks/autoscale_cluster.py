"""Times waking, starting ahead and recovery on real pods. It needs what `make e2e` needs, and uses its fixtures.

    [ROUNDS=5] python -m benchmarks.autoscale_cluster [-k wake|cron|memory]

Times from pods and from this process are compared, so they must share a clock, as on a one-node local cluster.
"""

import os
import sys
import time
from statistics import median
from typing import Any

import pytest

from gisila import GisilaQueue
from testbed.autoscaled import AUTOSCALE, SMALL, apply_pool, wait_for_pods, wait_for_zero
from testbed.cluster import Cluster
from testbed.manifests import manifest
from testbed.pods import eventually, pods_of

ROUNDS = int(os.environ.get("ROUNDS", 5))
FIRST_LINE = "import time; print(time.time(), flush=True)"


def report(what: str, seconds: list[float]) -> None:
    figures = f"median {median(seconds):.3f} s, from {min(seconds):.3f} to {max(seconds):.3f} s"
    print(f"\n{what}: {figures}; {len(seconds)} runs; load average {os.getloadavg()[0]:.1f}")


def bare_template(cluster: Cluster, name: str, code: str, **spec: str) -> dict[str, Any]:
    """A worker's image, volumes and security context, but only `code` to run."""
    pod = cluster.get("deployments", "workers")["spec"]["template"]["spec"]
    container = {key: pod["containers"][0][key] for key in ("name", "image", "securityContext", "volumeMounts")}
    pod |= {"containers": [container | {"command": ["python", "-c", code]}], "terminationGracePeriodSeconds": 0}
    return {"metadata": {"labels": {"app": name}}, "spec": pod | spec}


def first_line_of(cluster: Cluster, pod: str) -> float:
    eventually(lambda: cluster.get("pods", pod)["status"]["phase"] != "Pending")
    return float(eventually(lambda: cluster.kubectl("logs", pod)))


def pause(round_: int) -> None:
    """Lets the node go quiet, and moves each round against the periods of the kubelet and the operator."""
    time.sleep(3 + 0.37 * round_)


def test_wake_from_zero(cluster: Cluster, ledger: Any, producer: GisilaQueue) -> None:
    apply_pool(cluster, autoscale=AUTOSCALE)
    wait_for_zero(cluster)
    template = bare_template(cluster, "bare", f"{FIRST_LINE}; time.sleep(600)")
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "bare"}}, "template": template}
    cluster.create("deployments", {"metadata": {"name": "bare"}, "spec": spec})
    bare, pool = [], []
    for round_ in range(ROUNDS):
        pause(round_)
        began = time.time()
        cluster.patch("deployments", "bare", {"spec": {"replicas": 1}})
        time.sleep(3)  # polling would slow the pod down
        (pod,) = eventually(lambda: pods_of(cluster, "app=bare"))
        bare.append(first_line_of(cluster, pod) - began)
        cluster.patch("deployments", "bare", {"spec": {"replicas": 0}})

        pause(round_)
        began = time.time()
        producer.send_sync("probe.mark", args=[round_]).get_sync(timeout=60)
        pool.append(ledger.entries("ran", round_)[0]["at"] - began)
        wait_for_zero(cluster)
    report("Bare Deployment, from zero to its first line of Python", bare)
    report("Pool at zero, from enqueue to handler start", pool)


def test_cron_at_zero(cluster: Cluster, ledger: Any, producer: GisilaQueue) -> None:
    apply_pool(cluster, autoscale=AUTOSCALE)
    wait_for_zero(cluster)
    if time.time() % 60 > 45:  # too late to start a pod ahead of the coming slot
        time.sleep(-time.time() % 60 + 1)
    job = {"spec": {"template": bare_template(cluster, "job", FIRST_LINE, restartPolicy="Never")}}
    spec = {"schedule": "* * * * *", "successfulJobsHistoryLimit": ROUNDS, "jobTemplate": job}
    cluster.apply(
        {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "job"}, "spec": spec},
        manifest("BeatSchedule", "tick", task="probe.mark", args=["tick"], every=..., cron="* * * * *"),
    )
    for _ in range(ROUNDS):
        time.sleep(-time.time() % 60 + 4)
        wait_for_zero(cluster)
    report("CronJob, from its slot", [first_line_of(cluster, pod) % 60 for pod in pods_of(cluster, "app=job")])
    report("Cron task on a pool at zero, from its slot", [run["at"] - run["slot"] for run in ledger.entries("ran")])
    cluster.kubectl("delete", "cronjob", "job")


def test_out_of_memory(cluster: Cluster, ledger: Any, producer: GisilaQueue) -> None:
    apply_pool(cluster, replicas=2, resources=SMALL)
    seconds = []
    for round_ in range(ROUNDS):
        wait_for_pods(cluster, 2)
        pause(round_)
        producer.send_sync("probe.hog", args=[round_]).get_sync(timeout=60)
        _, allocating, again = ledger.entries(label=round_)
        assert again["pod"] != allocating["pod"]
        seconds.append(again["at"] - allocating["at"])
        cluster.kubectl("delete", "pod", allocating["pod"])
    report("From the start of the fatal allocation to the restart on another pod", seconds)


if __name__ == "__main__":
    sys.exit(pytest.main([__file__, "--quiet", "--capture=no", "-p", "testbed.cluster_fixtures", *sys.argv[1:]]))
