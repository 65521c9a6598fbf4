"""The operator, and the pods that it configures, on three sentinels with a private CA."""

from pathlib import Path

import pytest

from gisila import GisilaQueue
from testbed.operator_process import PodProcess, secret_data
from testbed.redis_setups import Sentinels
from tests.operator.support import (
    ONE_CONTROL_PLANE,
    add_pool,
    add_queue,
    add_schedule,
    put_secret,
    start_beat,
    wait_for_object,
    wait_for_status,
)

pytestmark = [ONE_CONTROL_PLANE, pytest.mark.usefixtures("operator")]


def test_operator_beat_worker_and_producer_recover_from_a_failover(cluster, tmp_path):
    with Sentinels(tmp_path) as setup:
        setup.sentinels[0].kill()
        values = {
            "url": f"rediss+sentinel://{setup.path}\n",
            "password": f"{setup.PASSWORD}\n",
            "ca": setup.authority.pem,
        }
        put_secret(cluster, "redis", **values)
        add_queue(cluster, **{f"{key}SecretRef": {"name": "redis", "key": key} for key in values})
        add_pool(cluster, app="tasks_app:app")
        cluster.wait_for("gisilaqueues", "shop")
        wait_for_object(cluster, "deployments", "workers")
        secret = secret_data(cluster, "shop-gisila")
        producer = GisilaQueue.redis(secret["GISILA_REDIS_URL"], secret["GISILA_NAMESPACE"], timeout=60)
        with start_beat(cluster, tmp_path), PodProcess(cluster, "workers", tmp_path, cwd=Path(__file__).parent):
            assert producer.send_sync("health.ping").get_sync(60) == "pong"
            setup.wait_for_replication()
            setup.master.kill()

            assert producer.send_sync("health.ping").get_sync(60) == "pong"
            add_schedule(cluster, "afterwards", every="1h")
            status = wait_for_status(cluster, "beatschedules", "afterwards", lambda status: "lastOutcome" in status)
            assert status["lastOutcome"]["state"] == "success"
            cluster.wait_for("gisilaqueues", "shop")
        producer.close_sync()
