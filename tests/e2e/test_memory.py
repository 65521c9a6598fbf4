"""The managed Redis with every default, taken to its limit. The second test goes on from where the first left off."""

import json

import pytest

from testbed.manifests import manifest
from testbed.pods import eventually, output_of, pods_of, probe_pool, start_producer, wait_until_ready

RESULTS, RESULT_SIZE = 3000, 300_000

LARGE_RESULTS = f"""
from shop import app
text = app.task("probe.text", lambda size: None)
text.delay_many_sync([({RESULT_SIZE},)] * {RESULTS})
"""
SMALL_TASKS_UNTIL_FULL = """
from gisila import StoreFull
from shop import app
mark, count = app.task("probe.mark", lambda label: None, queue="later"), 0
try:
    while True:
        count += len(mark.delay_many_sync([(number,) for number in range(10_000)]))
except StoreFull as error:
    print(count + error.accepted)
"""


@pytest.fixture(scope="module")
def shop(shared_cluster):
    shared_cluster.apply(manifest("GisilaQueue"), probe_pool(shared_cluster))
    wait_until_ready(shared_cluster, "gisila", "--all")
    return shared_cluster


def redis_cli(shop, *arguments):
    return shop.kubectl("exec", "shop-redis-0", "--", "redis-cli", *arguments).strip()


def info(shop):
    fields = (line.partition(":") for line in redis_cli(shop, "INFO").splitlines())
    return {name: int(value) for name, _, value in fields if value.isdigit()}


def unfinished(shop):
    return int(redis_cli(shop, "HLEN", f"{{{shop.namespace}.shop}}:tasks"))


def assert_full_but_unharmed(shop):
    pods = pods_of(shop, "app.kubernetes.io/managed-by=gisila")
    assert {name: pod["status"]["containerStatuses"][0]["restartCount"] for name, pod in pods.items()} == (
        dict.fromkeys(pods, 0)
    )
    figures = info(shop)
    assert 0.95 < figures["used_memory_peak"] / figures["maxmemory"] <= 1.1
    assert redis_cli(shop, "INFO", "persistence").count("_status:ok") == 3  # the kernel may kill a rewrite alone


def test_results_of_three_times_maxmemory_are_drained_and_raise_no_warning(shop):
    start_producer(shop, LARGE_RESULTS)
    output_of(shop, "producer")

    eventually(lambda: unfinished(shop) == 0)  # a dead letter would count too

    figures = info(shop)
    assert figures["total_net_input_bytes"] > RESULTS * RESULT_SIZE > 3 * figures["maxmemory"]
    assert figures["aof_rewrites"] > 0
    assert_full_but_unharmed(shop)
    assert not shop.events("shop", "TasksAtRisk")


def test_a_redis_that_is_full_of_small_tasks_is_purged_while_it_rewrites_its_file(shop):
    start_producer(shop, SMALL_TASKS_UNTIL_FULL)
    accepted = int(output_of(shop, "producer"))
    assert accepted > 1_000_000
    shop.wait_for("gisilaqueues", "shop", "TasksAtRisk")

    redis_cli(shop, "BGREWRITEAOF")
    purged = shop.kubectl("exec", "deploy/shop-beat", "--", "gisila", "purge", "later", "--yes", "--json")

    assert json.loads(purged)["purged"] == accepted
    assert unfinished(shop) == 0
    assert_full_but_unharmed(shop)
    shop.wait_for("gisilaqueues", "shop", "TasksAtRisk", status="False")
