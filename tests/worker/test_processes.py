import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from gisila import TaskFailed, TaskRevoked
from gisila.store import Store
from gisila.store.workers import leases
from testbed.command import clean_environment
from testbed.redis_server import RedisServer
from testbed.waiting import eventually_sync
from tests.support.workers import WorkerProcess


@pytest.fixture
def start_worker(tmp_path, redis_url, namespace):
    shutil.copy(Path(__file__).with_name("process_app.py"), tmp_path)
    with ExitStack() as stack:
        yield lambda *flags: stack.enter_context(
            WorkerProcess(tmp_path, "process_app:app", redis_url, namespace, *flags)
        )


def pid_in(path):
    return int(eventually_sync(lambda: path.exists() and path.read_text(), timeout=60))


def is_gone(pid):
    return subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout.strip()[:1] in (b"", b"Z")


def test_a_task_that_kills_its_process_is_the_only_one_blamed(app, start_worker, tmp_path):
    good = [app.send_sync("good") for _ in range(50)]
    poison = app.send_sync("poison")
    good += [app.send_sync("good") for _ in range(50)]
    workers = []

    def restart_until_done():
        if not workers or workers[-1].has_exited:
            workers.append(start_worker("--concurrency", "101", "--lease", "1s"))
        return poison.state_sync() == "failure"

    eventually_sync(restart_until_done, timeout=90)
    assert all(each.get_sync(60) >= 3 for each in good)
    [letter] = app.dead_letters_sync()
    assert (len(workers), letter.id, letter.reason) == (4, poison.id, "crashed")
    assert "died 3 times, the last time running nothing else" in letter.error.message
    (tmp_path / "cured").touch()
    assert app.replay_sync(letter.id) == 1
    assert poison.get_sync(30) == "cured"


def test_a_second_signal_hands_a_running_thread_back_and_exits(app, start_worker, tmp_path):
    sent, worker = app.send_sync("sleepy"), start_worker()
    eventually_sync((tmp_path / "started-1").exists)
    worker.process.send_signal(signal.SIGINT)
    eventually_sync(lambda: "waiting up to 30s for 1 tasks" in worker.log)
    worker.process.send_signal(signal.SIGINT)
    assert (worker.process.wait(20), sent.state_sync()) == (0, "pending")
    assert (tmp_path / f"shut-down-{worker.process.pid}").exists()


def test_a_worker_in_a_script_drains_on_sigterm(app, start_worker, tmp_path, redis_url, namespace):
    script = "import asyncio, process_app; asyncio.run(process_app.app.worker(drain_timeout=0.1).run())"
    environment = clean_environment(GISILA_REDIS_URL=redis_url, GISILA_NAMESPACE=namespace)
    sent = app.send_sync("sleepy")
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=environment) as process:
        eventually_sync((tmp_path / "started-1").exists)
        process.terminate()
    assert (process.returncode, sent.state_sync()) == (-signal.SIGTERM, "pending")


def test_children_are_reused_and_run_the_hooks(app, start_worker, tmp_path):
    worker = start_worker()
    first, second = (app.send_sync("child.pids", ["2030-01-02"]).get_sync(60) for _ in range(2))
    child = first[0][0]
    assert first == second == [[child] * 3, "2030-01-02"]
    assert child != worker.process.pid
    sent = app.send_sync("child.async")
    assert (sent.get_sync(30), app.purge_sync("elsewhere")) == (sent.id, 1)
    with pytest.raises(TaskFailed, match="ValueError: attempt 2") as caught:
        app.send_sync("child.flaky").get_sync(30)
    assert "in flaky" in caught.value.traceback
    worker.process.terminate()
    assert worker.process.wait(30) == 0
    assert (tmp_path / f"shut-down-{child}").exists()


def test_the_hard_limit_kills_a_child_and_a_crash_costs_no_other_task(app, start_worker, tmp_path):
    worker = start_worker("--lease", "1s")
    with pytest.raises(TaskFailed, match="TimeLimitExceeded"):
        app.send_sync("child.spin").get_sync(60)
    eventually_sync(lambda: is_gone(pid_in(tmp_path / "spinning")))
    with pytest.raises(TaskFailed, match="ProcessDied: its child process was killed by signal 9"):
        app.send_sync("child.crash").get_sync(60)
    assert sorted(path.name for path in tmp_path.glob("crash-*")) == ["crash-1", "crash-2"]
    assert not worker.has_exited


def test_revocation_and_draining_reach_a_child(app, start_worker, tmp_path):
    worker, sent = start_worker(), app.send_sync("child.wait", ["is_revoked"])
    pid_in(tmp_path / "waiting")
    sent.revoke_sync()
    with pytest.raises(TaskRevoked):
        sent.get_sync(30)
    (tmp_path / "waiting").unlink()
    sent = app.send_sync("child.wait", ["is_draining"])
    pid_in(tmp_path / "waiting")
    worker.process.terminate()
    assert sent.get_sync(30) == "is_draining"


def test_a_child_does_not_outlive_a_killed_worker(app, start_worker, tmp_path):
    worker = start_worker()
    app.send_sync("child.wait", ["is_revoked"])
    child = pid_in(tmp_path / "waiting")
    os.kill(worker.process.pid, signal.SIGKILL)
    assert eventually_sync(lambda: is_gone(child))


@pytest.mark.usefixtures("start_worker")
def test_an_idle_worker_whose_redis_is_gone_stops_without_trying_to_reach_it(tmp_path, namespace):
    with RedisServer(tmp_path) as server, WorkerProcess(tmp_path, "process_app:app", server.url, namespace) as worker:
        store = Store.connect(server.url, namespace)
        eventually_sync(lambda: store.run_sync(leases.list_workers()))
        store.close_sync()
        server.kill()
        eventually_sync(lambda: "none can be claimed" in worker.log)
        worker.process.terminate()
        assert worker.process.wait(20) == 0
        assert "unfinished tasks" not in worker.log
