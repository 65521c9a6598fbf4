"""Handlers that keep the GIL from the heartbeat, in real workers."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
import requests

from gisila import GisilaQueue
from gisila.store.workers import leases
from testbed.command import clean_environment
from testbed.redis_server import RedisServer, free_port
from testbed.redis_setups import Authority, tls_server
from testbed.waiting import eventually_sync
from tests.support.fault_proxy import FaultProxy
from tests.support.workers import WorkerProcess
from tests.worker.lease_support import keeper_of, keepers, noted, record_of


def recover_for(app, seconds, until=lambda: False):
    """Does what another worker would do with an expired lease. Returns how many tasks went back."""
    deadline, count = time.monotonic() + seconds, 0
    while not count and not until() and time.monotonic() < deadline:
        for worker in app.store.run_sync(leases.list_workers()):
            count += app.store.run_sync(leases.recover_expired(worker.id, worker.lease, float("inf")))
        time.sleep(0.05)
    return count


def keeps_its_lease(app, sent):
    return recover_for(app, 60, until=lambda: sent.state_sync() == "success") == 0 and sent.get_sync(0) == 1


@pytest.mark.parametrize("task", ["hold", "hold.async", "hold.regex"])
def test_a_handler_that_holds_the_gil_for_three_leases_runs_once(app, start_worker, task):
    start_worker()
    assert keeps_its_lease(app, app.send_sync(task, [3]))


def test_so_does_the_first_task_of_a_worker_in_a_users_program(app, start_worker, tmp_path):
    script = "import asyncio, lease_app; asyncio.run(lease_app.app.worker(lease=1).run())"
    environment = clean_environment(GISILA_REDIS_URL=app.store.endpoint.url, GISILA_NAMESPACE=app.store.namespace)
    sent = app.send_sync("hold", [2])
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, env=environment) as process:
        try:
            assert keeps_its_lease(app, sent)
        finally:
            process.terminate()


@pytest.mark.usefixtures("start_worker")
def test_the_keeper_reaches_a_redis_with_tls_a_user_and_a_database(tmp_path, namespace):
    user = ("--user", "worker", "on", ">secret", "~*", "+@all")
    with tls_server(tmp_path, Authority(tmp_path), *user) as server:
        url = server.url.replace("//", "//worker:secret@", 1).replace("/0?", "/3?")
        app = GisilaQueue.redis(url, namespace)
        with WorkerProcess(tmp_path, "lease_app:app", url, namespace, "--lease", "2s"):
            assert keeps_its_lease(app, app.send_sync("hold", [3]))
        app.close_sync()


def test_the_probes_are_answered_meanwhile(app, start_worker, tmp_path):
    port = free_port()
    start_worker("--http-port", str(port))
    sent = app.send_sync("hold", [30])
    eventually_sync(lambda: noted(tmp_path, "start", sent))
    time.sleep(0.3)
    with requests.Session() as http:
        http.trust_env = False
        answers = [http.get(f"http://127.0.0.1:{port}/{path}", timeout=5) for path in ("livez", "readyz", "metrics")]
    assert [answer.status_code for answer in answers] == [200, 200, 503]


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGKILL])
def test_a_worker_that_is_frozen_or_killed_meanwhile_loses_its_lease(app, start_worker, tmp_path, number):
    worker, sent = start_worker(), app.send_sync("hold", [600])
    keeper = eventually_sync(lambda: noted(tmp_path, "start", sent) and keeper_of(worker))
    assert recover_for(app, 1.5) == 0
    worker.process.send_signal(number)
    assert recover_for(app, 3) == 1
    worker.process.kill()
    eventually_sync(lambda: keeper not in keepers())


@pytest.mark.usefixtures("start_worker")
def test_so_does_one_that_is_cut_off(tmp_path, namespace):
    with RedisServer(tmp_path) as server, ExitStack() as network:
        app, proxy = GisilaQueue.redis(server.url, namespace), network.enter_context(FaultProxy(server.port))
        with WorkerProcess(tmp_path, "lease_app:app", proxy.url, namespace, "--lease", "1s"):
            sent = app.send_sync("hold", [600])
            eventually_sync(lambda: noted(tmp_path, "start", sent))
            assert recover_for(app, 1.5) == 0
            network.close()
            assert recover_for(app, 3) == 1
        app.close_sync()


@pytest.mark.parametrize(("task", "options"), [("hold.limited", {}), ("hold", {"time_limit": 0.5})])
def test_a_handler_is_no_excuse_past_its_time_limit(app, start_worker, task, options):
    start_worker()
    app.send_sync(task, [600], **options)
    assert recover_for(app, 8) == 1


def test_a_keeper_that_is_killed_is_replaced(app, start_worker):
    worker = start_worker()
    first = eventually_sync(lambda: keeper_of(worker))
    os.kill(first, signal.SIGKILL)
    eventually_sync(lambda: keeper_of(worker) not in (None, first))
    time.sleep(2)  # the process shows before the heartbeat has given it its settings
    assert keeps_its_lease(app, app.send_sync("hold", [2]))


@pytest.mark.parametrize(
    ("threads", "lease", "number"), [(16, 3, signal.SIGKILL), (16, 1, signal.SIGSTOP), (24, 2, signal.SIGKILL)]
)
def test_a_worker_full_of_busy_threads_recovers_the_tasks_of_a_dead_one(app, start_worker, threads, lease, number):
    victim = start_worker("--queues", "other", lease=f"{lease}s")
    survivor = start_worker("--concurrency", str(threads), lease=f"{lease}s")
    orphan = app.send_sync("nap", [3600], queue="other")
    app.task("spin", lambda: None).delay_many_sync([()] * threads)
    eventually_sync(lambda: orphan.state_sync() == "started" and record_of(app, survivor).held == threads)
    time.sleep(1)
    victim.process.send_signal(number)
    eventually_sync(lambda: orphan.state_sync() == "pending", timeout=lease + 15)
