"""The kopf handlers, under `kopf run` and `gisila operator`, with the chart's variables and rights."""

import json
import sys

import pytest

from testbed.cluster import Cluster
from testbed.operator_process import QUICK, SYSTEM, OperatorProcess
from testbed.redis_server import free_port
from testbed.waiting import eventually_sync
from tests.operator.support import ONE_CONTROL_PLANE, add_known_tasks, add_schedule, mirrored, report_pods

pytestmark = ONE_CONTROL_PLANE

KOPF_RUN = [sys.executable, "-m", "kopf", "run", "-m", "gisila_operator.handlers", "--log-format=json"]


def records_about(operator, cluster, name):
    records = [json.loads(line) for line in operator.log.splitlines() if line.startswith("{")]
    return [
        record
        for record in records
        if record.get("object", {}).items() >= {"namespace": cluster.namespace, "name": name}.items()
    ]


def test_kopf_run_reconciles_every_kind_and_leaves_no_mark_on_it(control_plane, cluster, queue, store):
    with OperatorProcess(control_plane, command=[*KOPF_RUN, "-A"], **QUICK) as operator:
        operator.wait_until_leading()  # so what follows comes through the handlers, and not from the first LIST
        add_known_tasks(cluster, store)
        add_schedule(cluster, "tick")
        report_pods(cluster, "workers")

        for kind, name in (("gisilaqueues", "shop"), ("workerpools", "workers"), ("beatschedules", "tick")):
            cluster.wait_for(kind, name)
            assert cluster.get(kind, name)["metadata"].keys().isdisjoint({"finalizers", "annotations"})
        assert mirrored(store).keys() == {"tick"}
        cluster.delete("beatschedules", "tick")
        eventually_sync(lambda: not mirrored(store))
        operator.stop()

    assert "1 of 1 worker pods are ready" in [each["message"] for each in records_about(operator, cluster, "workers")]
    assert '"severity": "error"' not in operator.log
    lease = Cluster(cluster.kubeconfig, SYSTEM).get("leases", "gisila-operator")
    assert not lease["spec"].get("holderIdentity")


def test_gisila_operator_names_the_object_in_the_message_and_in_kopfs_field(control_plane, cluster, queue):
    with OperatorProcess(control_plane, **QUICK) as operator:
        (record, *_) = eventually_sync(lambda: records_about(operator, cluster, "shop"), timeout=60)
        operator.stop()

    assert record.keys() == {"time", "level", "logger", "message", "object"}
    assert record["message"].startswith(f"GisilaQueue {cluster.namespace}/shop: ")
    assert record["object"]["uid"] == queue["metadata"]["uid"]


@pytest.mark.parametrize(
    ("flags", "variables", "words"),
    [(["-n", "shop"], {}, "in GISILA_WATCH_NAMESPACES"), (["-A"], {"GISILA_IMAGE": ""}, "GISILA_IMAGE")],
)
def test_kopf_run_ends_and_says_which_variable_is_missing(control_plane, flags, variables, words):
    with OperatorProcess(control_plane, command=[*KOPF_RUN, *flags], **variables) as operator:
        assert operator.process.wait(60) == 1
    assert words in operator.log


def test_it_is_live_and_stops_cleanly_while_start_up_waits_for_the_api_server(control_plane):
    with OperatorProcess(control_plane, through_port=free_port()) as operator:
        eventually_sync(lambda: "Could not list" in operator.log, timeout=60)
        assert (operator.probe("/livez"), operator.probe("/readyz")) == (200, 503)
        operator.stop()
    assert '"level": "error"' not in operator.log
