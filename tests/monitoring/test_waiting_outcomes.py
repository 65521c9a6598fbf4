"""The status and a refusal name the outcomes that wait for an `on_finished` hook."""

import time

import pytest

from gisila import GisilaQueue, StoreFull
from gisila.monitoring.status import read_status
from testbed.redis_server import RedisServer
from testbed.redis_setups import client_of


def purge(app, count, size=0):
    app.on_finished(lambda outcome: None)
    app.task("job", lambda: None).delay_many_sync([()] * count, headers={"pad": "x" * size})
    app.purge_sync("default")


def problems_of(status):
    return [each.text for each in status.problems if each.kind == "hooks-behind"]


@pytest.mark.parametrize(("count", "seconds", "is_named"), [(3, 0, False), (3, 40, True), (2500, 0, True)])
def test_outcomes_are_a_problem_when_they_are_many_or_have_waited_long(app, count, seconds, is_named):
    purge(app, count)
    app.store.clock = lambda: int((time.time() + seconds) * 1000)
    status = app.store.run_sync(read_status(app.store))
    assert (status.waiting_outcomes, status.memory.tasks) == (count, 0)
    assert [text.startswith(f"{count:,} outcomes waiting") for text in problems_of(status)] == [True] * is_named
    assert "take about 0 B, outcomes that wait for an on_finished hook" in status.memory.summary


def test_a_redis_that_is_full_of_outcomes_says_so(tmp_path):
    with RedisServer(tmp_path) as server, client_of(server) as client:
        app = GisilaQueue.redis(server.url)
        purge(app, 100, size=50_000)
        client.config_set("maxmemory", 4 << 20)
        with pytest.raises(StoreFull, match=r"on_finished hook 4\.\d MiB.*make the hook quicker"):
            app.send_sync("job")
        assert problems_of(app.store.run_sync(read_status(app.store)))
        app.close_sync()
