import json
import re

import pytest
import requests

from gisila import GisilaQueue
from gisila.store.workers.catalog import KnownTask, publish_catalog
from testbed.operator_process import PodProcess, secret_data
from testbed.redis_server import free_port
from testbed.tools import ROOT
from testbed.waiting import eventually_sync
from tests.operator.support import (
    ONE_CONTROL_PLANE,
    add_pool,
    add_schedule,
    put_secret,
    report_pods,
    wait_for_object,
)
from tests.support.metrics import Scrape

pytestmark = [ONE_CONTROL_PLANE, pytest.mark.usefixtures("operator", "queue")]
PARTS = ("deployments", "services", "secrets")


def set_dashboard(cluster, **spec):
    cluster.patch("gisilaqueues", "shop", {"spec": {"dashboard": spec}})


def test_the_dashboard_comes_behind_a_password_and_goes_without_a_trace(cluster, tmp_path):
    set_dashboard(cluster, enabled=True, readOnly=True, hosts=["rose.example.com"])
    deployment = wait_for_object(cluster, "deployments", "shop-rose")
    assert "dashboard" in cluster.wait_for("gisilaqueues", "shop", status="False")["message"]
    report_pods(cluster, "shop-rose")
    cluster.wait_for("gisilaqueues", "shop")
    password, port = secret_data(cluster, "shop-rose")["password"], free_port()
    assert password not in json.dumps(deployment)

    here = {"GISILA_HOST": "127.0.0.1", "GISILA_PORT": str(port), "GISILA_PROBE_PORT": str(free_port())}
    with PodProcess(cluster, "shop-rose", tmp_path, **here) as pod:
        pod.port = here["GISILA_PROBE_PORT"]
        pod.wait_until_ready()

        def status_for(host, method="GET", login=("me", password)):
            url, headers = f"http://127.0.0.1:{port}/", {"Host": host, "Origin": f"http://{host}"}
            return requests.request(method, url, auth=login, headers=headers, timeout=10).status_code

        assert [status_for(host) for host in ("rose.example.com", f"shop-rose.{cluster.namespace}.svc:5555")] == [
            200
        ] * 2
        assert [status_for("other.example.com"), status_for("localhost", login=None)] == [421, 401]
        assert status_for("localhost", "POST") == 403
        assert password not in pod.log

    set_dashboard(cluster, enabled=False)
    eventually_sync(lambda: not any(cluster.get(kind, "shop-rose") for kind in PARTS))


def test_someone_elses_secret_of_that_name_is_neither_used_nor_deleted(cluster):
    put_secret(cluster, "shop-rose", password="theirs")
    set_dashboard(cluster, enabled=True)
    cluster.wait_for("gisilaqueues", "shop", "Stalled", reason="NameTaken")

    set_dashboard(cluster, enabled=False)
    cluster.wait_for("gisilaqueues", "shop")
    assert [bool(cluster.get(kind, "shop-rose")) for kind in PARTS] == [False, False, True]


def test_the_operator_counts_reconciles_resources_and_scaling(cluster, operator, store):
    store.run_sync(publish_catalog("workers", {"t": KnownTask("default")}))
    GisilaQueue(store).send_sync("t")
    add_pool(cluster, autoscale={"maxReplicas": 1})
    add_schedule(cluster, "broken", every=None, cron="61 * * * *")
    pool = {"pool_namespace": cluster.namespace, "pool": "workers", "state": "desired"}
    eventually_sync(lambda: Scrape(operator.port).value("gisila_operator_pool_pods", **pool) == 1)
    eventually_sync(
        lambda: Scrape(operator.port).value("gisila_operator_resources", kind="BeatSchedule", state="Stalled")
    )

    scrape = Scrape(operator.port)
    assert scrape.value("gisila_operator_leader") == 1
    assert scrape.value("gisila_operator_scaling_decisions_total", direction="out") >= 1
    assert scrape.value("gisila_operator_reconciles_total", reconciler="pool", result="success") >= 1
    used = "".join(path.read_text() for path in (ROOT / "charts/gisila-operator/files").iterdir())
    assert set(re.findall(r"gisila_operator_\w+", used)) <= {sample.name for sample in scrape.samples}

    cluster.delete("workerpools", "workers")
    eventually_sync(lambda: Scrape(operator.port).value("gisila_operator_pool_pods", **pool) is None)
