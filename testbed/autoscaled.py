"""The pool `workers`, running scaling_app.py."""

from pathlib import Path

from testbed.pods import eventually, probe_pool, workers_of

APP = Path(__file__).with_name("scaling_app.py")
AUTOSCALE = {"maxReplicas": 3, "cooldown": "2s"}
SMALL = {"limits": {"memory": "200Mi"}}


def apply_pool(cluster, **spec):
    cluster.apply(probe_pool(cluster, app=APP, **spec))


def status_of(cluster):
    return cluster.get("workerpools", "workers").get("status", {})


def wait_for_pods(cluster, count):
    eventually(lambda: status_of(cluster).get("readyReplicas") == count == len(workers_of(cluster)))


def wait_for_zero(cluster):
    cluster.wait_for("workerpools", "workers", timeout=120, status="True", reason="ScaledToZero")
    eventually(lambda: not cluster.list("pods", "gisila.dev/pool=workers"))
