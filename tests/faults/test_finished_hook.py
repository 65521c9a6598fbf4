"""`on_finished` and `revoke(terminate=True)`, with real worker processes."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from testbed.command import GISILA, clean_environment
from testbed.waiting import eventually_sync
from tests.support.workers import WorkerProcess


@pytest.fixture
def start(tmp_path, redis_url, namespace):
    shutil.copy(Path(__file__).parents[1] / "worker" / "finished_app.py", tmp_path)
    (tmp_path / "outcomes").touch()
    return lambda *flags, **variables: WorkerProcess(
        tmp_path, "finished_app:app", redis_url, namespace, *flags, **variables
    )


def wait_for_outcomes(folder, count):
    def read():
        return [json.loads(line) for line in (folder / "outcomes").read_text().splitlines()]

    eventually_sync(lambda: len(read()) >= count, timeout=60)
    return sorted(read())


def test_a_job_table_agrees_with_the_store_where_the_handler_never_learns_how_it_ended(start, app, tmp_path):
    with start():
        expected = [
            [app.send_sync("overruns").id, "failure", "TimeLimitExceeded"],
            [app.send_sync("unstorable").id, "failure", "ResultNotStored"],
            [app.send_sync("killed").id, "failure", "ProcessDied"],
        ]
        wait_for_outcomes(tmp_path, 3)
        waiting = app.send_sync("echo", [1], queue="nobody-serves-this")
        waiting.revoke_sync()
        assert wait_for_outcomes(tmp_path, 4) == sorted([*expected, [waiting.id, "revoked", "Revoked"]])
    assert [app.result(task_id).state_sync() for task_id, _, _ in expected] == ["failure"] * 3


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_worker_that_ends_inside_the_hook_leaves_the_outcome_to_the_next(start, app, tmp_path, how):
    with start("--lease", "1s", "--drain-timeout", "200ms", HANG_ON="stuck") as first:
        result = app.send_sync("echo", ["stuck"])
        eventually_sync((tmp_path / "hanging").exists, timeout=60)
        assert result.get_sync(0) == "stuck"
        first.process.send_signal(how)
        first.process.wait(20)
    result.forget_sync()
    with start("--lease", "1s"):
        assert wait_for_outcomes(tmp_path, 1) == [[result.id, "success", None]]
    assert result.state_sync() == "pending"  # so the task itself did not run again


def test_terminate_cancels_a_coroutine_and_kills_a_child(start, app, tmp_path, redis_url, namespace):
    with start():
        coroutine, child = app.send_sync("sleeps", max_retries=3), app.send_sync("sleeps_in_child")
        pid = int(eventually_sync(lambda: (tmp_path / "child").exists() and (tmp_path / "child").read_text(), 60))
        assert coroutine.revoke_sync()
        assert coroutine.revoke_sync(terminate=True)
        environment = clean_environment(GISILA_REDIS_URL=redis_url, GISILA_NAMESPACE=namespace)
        subprocess.run([*GISILA, "revoke", "--terminate", "--yes", child.id], env=environment, check=True)
        assert wait_for_outcomes(tmp_path, 2) == sorted([each.id, "revoked", "Revoked"] for each in (coroutine, child))
        eventually_sync(lambda: is_gone(pid))
    assert app.dead_letters_sync() == []


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False
