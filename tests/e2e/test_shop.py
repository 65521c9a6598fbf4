"""A newcomer's first hour, with the example as it is. Each test goes on from where the one before left off."""

import json
import re
from datetime import datetime, timedelta
from itertools import pairwise

import pytest

from testbed.cluster import Refused
from testbed.manifests import manifest
from testbed.pods import POD_TIMEOUT, SHOP, eventually, output_of, start_producer, wait_until_ready, workers_of

MANIFESTS = ["-f", SHOP / "shop.yaml", "-f", SHOP / "schedule.yaml"]


@pytest.fixture(scope="module")
def shop(shared_cluster):
    shared_cluster.kubectl("apply", *MANIFESTS)
    wait_until_ready(shared_cluster, *MANIFESTS)
    return shared_cluster


def heartbeats(shop, since=None):
    """The slots of the runs that the worker pods have logged."""
    logs = shop.kubectl("logs", "--selector=gisila.dev/pool=shop-workers", "--tail=-1")
    messages = [json.loads(line)["message"] for line in logs.splitlines()]
    found = [re.fullmatch("pong for the run due at (.*)", message) for message in messages]
    slots = sorted(datetime.fromisoformat(match[1]) for match in found if match)
    return [slot for slot in slots if since is None or slot > since]


def gaps(slots):
    return {(later - earlier).total_seconds() for earlier, later in pairwise(slots)}


def test_the_heartbeat_runs_in_a_worker_pod_every_five_seconds(shop):
    first = eventually(lambda: heartbeats(shop))[-1]
    assert gaps([first, *eventually(lambda: len(slots := heartbeats(shop, first)) >= 2 and slots)]) == {5}
    eventually(lambda: "success" in shop.kubectl("get", "gbs", "heartbeat"))


def test_a_producer_pod_gets_its_result(shop):
    code = (
        "import asyncio, shop\nasync def main(): print(await (await shop.add.delay(2, 3)).get(60))\nasyncio.run(main())"
    )
    start_producer(shop, code)
    assert output_of(shop, "producer") == "5\n"


def test_no_process_in_the_redis_pod_shows_the_password(shop):
    script = 'for file in /proc/[0-9]*/cmdline; do tr "\\0" " " < $file; done; echo; echo "$REDISCLI_AUTH"'
    arguments, password = shop.kubectl("exec", "shop-redis-0", "--", "sh", "-c", script).strip().rsplit("\n", 1)
    assert "redis-server" in arguments
    assert password not in arguments
    assert "NOAUTH" in shop.kubectl("exec", "shop-redis-0", "--", "env", "-u", "REDISCLI_AUTH", "redis-cli", "ping")


def test_editing_the_schedule_changes_its_rhythm_and_deleting_it_stops_it(shop):
    shop.patch("beatschedules", "heartbeat", {"spec": {"every": "1s"}})
    shop.wait_for("beatschedules", "heartbeat")
    edited = heartbeats(shop)[-1] + timedelta(seconds=5)
    assert gaps(eventually(lambda: len(slots := heartbeats(shop, edited)) >= 3 and slots)) == {1}

    shop.kubectl("delete", "gbs", "heartbeat")

    # Another schedule is the clock: it starts after the deletion, and a slot of its own shows that time has passed.
    start = heartbeats(shop)[-1].replace(microsecond=250_000) + timedelta(seconds=8)
    shop.apply(manifest("BeatSchedule", "clock", every="1h", startAt=start.isoformat()))
    slots = eventually(lambda: start in (slots := heartbeats(shop)) and slots)
    assert slots[-1] == start
    assert start - slots[-2] > timedelta(seconds=3)


def test_kubectl_scale_resizes_the_pool(shop):
    for replicas in (3, 1):
        shop.kubectl("scale", "gwp", "shop-workers", f"--replicas={replicas}")
        shop.wait_for("workerpools", "shop-workers", timeout=POD_TIMEOUT, status="True", reason="Running")
        assert len(workers_of(shop, "shop-workers")) == replicas
    eventually(lambda: len(shop.list("pods", "gisila.dev/pool=shop-workers")) == 1)  # idle pods do not wait out an hour


def test_mistakes_in_a_schedule_are_refused_or_stall_it_alone(shop):
    for forms in ({"cron": "@daily"}, {"every": ...}):
        with pytest.raises(Refused, match="set exactly one of every, dailyAt and cron"):
            shop.apply(manifest("BeatSchedule", "wrong", **forms))

    shop.apply(
        manifest("BeatSchedule", "bad-cron", every=..., cron="61 * * * *"),
        manifest("BeatSchedule", "bad-zone", every=..., cron="@daily", timeZone="Europe/Berln"),
        manifest("BeatSchedule", "bad-task", task="health.pnig"),
    )

    assert "the minute takes 0-59" in shop.wait_for("beatschedules", "bad-cron", "Stalled")["message"]
    assert "Europe/Berlin" in shop.wait_for("beatschedules", "bad-zone", "Stalled")["message"]
    assert "health.ping" in shop.wait_for("beatschedules", "bad-task", reason="UnknownTask")["message"]
    wait_until_ready(shop, "gq/shop", "gbs/nightly-report", "gbs/office-hours")


def test_a_pool_that_cannot_run_says_why_and_affects_no_other(shop):
    never_pull = {"spec": {"containers": [{"name": "worker", "imagePullPolicy": "Never"}]}}
    faults = {
        "no-image": ({"image": "missing:dev", "template": never_pull}, "ImagePullFailed", "missing:dev"),
        "no-module": ({"app": "shopp:app"}, "CrashLoop", "shopp"),
        "privileged": ({"template": {"spec": {"hostPID": True}}}, "PodRejected", "violates PodSecurity"),
        "too-big": ({"resources": {"requests": {"cpu": 5000}}}, "Unschedulable", "Insufficient cpu"),
        "no-secret": (
            {"envFrom": [{"secretRef": {"name": "database"}}]},
            "ContainerNotCreated",
            '"database" not found',
        ),
    }
    shop.apply(*[manifest("WorkerPool", name, **spec) for name, (spec, _, _) in faults.items()])

    for name, (_, reason, words) in faults.items():
        assert (
            words in shop.wait_for("workerpools", name, timeout=POD_TIMEOUT, status="False", reason=reason)["message"]
        )
    assert shop.condition("workerpools", "shop-workers")["status"] == "True"
