"""Child processes are replaced at their limits, leave when idle, and report to their worker."""

import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from gisila import ArgumentError, FormatException, TaskFailed, TaskRevoked
from gisila.resources import PoolResource
from gisila.sizes import parse_size
from testbed.waiting import eventually_sync
from tests.support.workers import WorkerProcess
from tests.worker.test_processes import is_gone, pid_in


@pytest.fixture
def start_worker(tmp_path, redis_url, namespace):
    shutil.copy(Path(__file__).with_name("unruly_app.py"), tmp_path)
    with ExitStack() as stack:
        yield lambda *flags, **variables: stack.enter_context(
            WorkerProcess(tmp_path, "unruly_app:app", redis_url, namespace, *flags, **variables)
        )


def has_left(pid, folder):
    return eventually_sync(lambda: is_gone(pid)) and (folder / f"shut-down-{pid}").exists()


def pool_settings(**spec):
    body = {"metadata": {"name": "p"}, "spec": {"queueRef": {"name": "q"}, "image": "i", "app": "m:app", **spec}}
    return PoolResource.from_object(body).worker_settings()


def test_a_child_is_replaced_after_so_many_tasks_and_failures_count(app, start_worker, tmp_path):
    start_worker("--max-tasks-per-child", "3")
    first = app.send_sync("pid").get_sync(60)
    with pytest.raises(TaskFailed, match="GeneratorExit"):
        app.send_sync("exits.child", ["close"]).get_sync(60)
    pids = [app.send_sync("pid").get_sync(60) for _ in range(3)]
    assert first == pids[0] != pids[1] == pids[2]
    assert has_left(first, tmp_path)


def test_a_pool_has_a_child_replaced_once_it_holds_too_much(app, start_worker, tmp_path):
    worker = start_worker(**pool_settings(maxMemoryPerChild="150Mi"))
    pids = [app.send_sync("pid", [megabytes]).get_sync(60) for megabytes in (0, 150, 0, 0)]
    assert pids[0] == pids[1] != pids[2] == pids[3]
    assert has_left(pids[0], tmp_path)
    assert worker.log.count("so it is replaced") == 1


def test_a_pool_sets_only_the_limits_that_it_names():
    assert pool_settings(maxTasksPerChild=5).items() - pool_settings().items() == {("GISILA_MAX_TASKS_PER_CHILD", "5")}
    assert not [name for name in pool_settings() if "CHILD" in name]


def test_idle_children_leave_and_busy_ones_stay(app, start_worker, tmp_path):
    start_worker(IDLE_SECONDS="1")
    burst = {sent.get_sync(60) for sent in [app.send_sync("pid", [0, 0.5]) for _ in range(3)]}
    assert len(burst) == 3
    trickle = set()
    eventually_sync(lambda: trickle.add(app.send_sync("pid").get_sync(60)) or sum(map(is_gone, burst)) == 2)
    assert trickle == {app.send_sync("pid", [0, 1.7]).get_sync(60)} < burst
    assert all(has_left(pid, tmp_path) for pid in burst)
    assert app.send_sync("pid").get_sync(60) not in burst


def test_a_child_reports_progress_and_can_be_terminated(app, start_worker, tmp_path):
    start_worker("--concurrency", "1")
    sent = app.send_sync("stuck")
    child = pid_in(tmp_path / "stuck")
    eventually_sync(lambda: (progress := sent.progress_sync()) and progress.done == 100_000)
    assert (sent.progress_sync().total, sent.progress_sync().message) == (200_000, "counting")
    assert sent.revoke_sync(terminate=True)
    with pytest.raises(TaskRevoked):
        sent.get_sync(15)
    assert is_gone(child)
    assert app.send_sync("pid").get_sync(60) != child
    assert app.dead_letters_sync() == []


def test_the_time_limit_of_a_call_kills_a_child(app, start_worker):
    start_worker()
    child = app.send_sync("pid").get_sync(60)
    with pytest.raises(TaskFailed, match=r"time limit of 0\.2 s"):
        app.send_sync("pid", [0, 60], time_limit=0.2).get_sync(15)
    assert eventually_sync(lambda: is_gone(child))


@pytest.mark.parametrize(("text", "size"), [("512Mi", 512 << 20), ("1.5Gi", 3 << 29), ("0.5G", 500_000_000)])
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    "options",
    [{"max_tasks_per_child": bad} for bad in (0, True, "3")]
    + [{"max_memory_per_child": bad} for bad in (200_000, 2.5e8, "200000", "0Mi", "512MB", "512Mi\n")],
)
def test_bad_limits_are_refused(app, options):
    with pytest.raises((ArgumentError, FormatException), match=r"whole number|512Mi"):
        app.worker(**options)
