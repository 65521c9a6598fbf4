"""Operating a queue on real pods."""

import json

import requests

from testbed.operator_process import secret_data
from testbed.pods import eventually, forwarded, pods_of
from tests.support.metrics import Scrape


def test_the_dashboard_and_the_commands_in_a_beat_pod_work_on_the_same_queue(cluster, producer):
    producer.send_sync("math.add", [2, 3])
    cluster.patch("gisilaqueues", "shop", {"spec": {"dashboard": {"enabled": True}}})
    cluster.wait_for("gisilaqueues", "shop", timeout=120)
    login = ("me", secret_data(cluster, "shop-rose")["password"])

    with forwarded(cluster, "service/shop-rose", 5555) as port:
        url, pause = f"http://127.0.0.1:{port}", {"kind": "queue", "name": "default", "paused": True}
        assert requests.get(url, timeout=10).status_code == 401
        assert "No worker takes from default: 1 task waiting" in requests.get(url, auth=login, timeout=10).text
        assert requests.get(f"{url}/static/vendor/uplot/uPlot.iife.min.js", auth=login, timeout=10).ok
        assert requests.post(f"{url}/actions/pause", json=pause, auth=login, headers={"Origin": url}, timeout=10).ok

    status = json.loads(cluster.kubectl("exec", "deployment/shop-beat", "--", "gisila", "status", "--json"))
    assert [problem["kind"] for problem in status["problems"]] == ["queue-paused"]
    with forwarded(cluster, "deployment/shop-beat", 8088) as port:
        assert Scrape(port).value("gisila_queue_tasks", queue="default", state="ready") == 1

    cluster.patch("gisilaqueues", "shop", {"spec": {"dashboard": {"enabled": False}}})
    eventually(lambda: not pods_of(cluster, "app.kubernetes.io/component=rose"))
