"""Handlers that fill every slot and wait for tasks that need one, in real workers."""

import time

import pytest

from gisila.monitoring.status import read_status
from testbed.command import gisila
from testbed.waiting import eventually_sync


def deadlocks(app):
    return [each for each in app.store.run_sync(read_status(app.store)).problems if each.kind == "deadlock"]


@pytest.mark.parametrize(
    ("task", "slots"), [("parent", 16), ("parent.blocking", 2), ("parent.gathering", 1), ("parent.of_workflow", 1)]
)
def test_the_log_and_the_status_name_the_cause_and_the_way_out(app, start_worker, task, slots):
    parents = [app.send_sync(task) for _ in range(slots)]
    worker = start_worker("--concurrency", str(slots))
    eventually_sync(lambda: deadlocks(app))
    status = gisila("status", GISILA_REDIS_URL=app.store.endpoint.url, GISILA_NAMESPACE=app.store.namespace).stdout
    for text in (worker.log, status):
        assert f"runs {task}, which waits in get()" in text
        assert "a queue that other workers take from, or use a chain or a chord" in text
    start_worker()
    assert [each.get_sync(20) for each in parents] == [1] * slots
    eventually_sync(lambda: not deadlocks(app))
    assert worker.log.count("Deadlock") == 1


def test_waiting_for_a_task_that_runs_or_is_for_another_queue_is_no_deadlock(app, start_worker):
    app.send_sync("parent", [0, "elsewhere"])
    app.send_sync("parent", [3600])
    worker = start_worker("--concurrency", "3")
    app.send_sync("nap", [0])
    time.sleep(3)
    assert (deadlocks(app), "Deadlock" in worker.log) == ([], False)


def test_the_status_names_no_deadlock_while_another_worker_of_the_queue_works(app, start_worker):
    start_worker("--concurrency", "1", "--queues", "default")
    app.send_sync("parent")
    eventually_sync(lambda: deadlocks(app))
    app.send_sync("nap", [3600], queue="urgent")
    start_worker("--concurrency", "1", "--queues", "urgent,default")
    status = app.store.run_sync(read_status(app.store))
    assert any(worker.deadlocked for worker in status.workers)
    assert not deadlocks(app)
