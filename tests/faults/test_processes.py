"""Real worker processes that are killed, stopped, restarted, or on a wrong clock."""

import signal
import time
import urllib.error
import urllib.request
from collections import Counter

import pytest

from gisila import GisilaQueue
from gisila.store.workers.leases import list_workers
from testbed.redis_server import free_port
from testbed.waiting import eventually_sync
from tests.chaos import ledger
from tests.chaos.fleet import NAMESPACE, WORKER, Fleet


@pytest.fixture
def fleet(tmp_path, server):
    with Fleet(tmp_path, server.url) as fleet:
        yield fleet


@pytest.fixture
def app(server):
    app = GisilaQueue.redis(server.url, NAMESPACE)
    yield app
    app.close_sync()


def noted(fleet, what, key):
    return sorted((at, process) for process, at, words in ledger.read(fleet.folder) if words[:2] == [what, key])


def leases(app):
    return {worker.identity.pid: worker for worker in app.store.run_sync(list_workers())}


def start_worker(fleet, app, *flags, skew=0):
    worker = fleet.start("worker", *WORKER, *flags, skew=skew)
    eventually_sync(lambda: worker.pid in leases(app), timeout=40)
    return worker


def test_a_survivor_restarts_a_killed_workers_task_within_a_lease_and_a_little(fleet, app):
    workers = [start_worker(fleet, app, "--lease", "2s") for _ in range(2)]
    app.send_sync("in_thread", [1, 3600])  # its time limit is six hours
    [(_, holder)] = eventually_sync(lambda: noted(fleet, "start", "1/0"))
    next(worker for worker in workers if worker.name == holder).kill()
    killed_at = time.monotonic()
    [(restarted_at, survivor)] = eventually_sync(lambda: noted(fleet, "start", "1/0")[1:])
    assert survivor != holder
    assert 1 < restarted_at - killed_at < 2 + 3


def test_rolling_restarts_finish_every_task_once_and_hand_back_the_long_one(fleet, app):
    flags = ("--drain-timeout", "1s", "--concurrency", "25")
    worker = start_worker(fleet, app, *flags)
    long = app.send_sync("outlasts_two_workers")
    app.task("plain", lambda number, seconds: None).delay_many_sync([(number, 0.02) for number in range(10_000)])
    for restarts in (1, 2):
        eventually_sync(lambda restarts=restarts: len(noted(fleet, "start", "long")) == restarts, interval=0.2)
        old, worker = worker, start_worker(fleet, app, *flags)
        old.terminate()
        assert old.wait(1 + 15) == 0  # the grace period that the operator sets
        assert old.pid not in leases(app)
    start_worker(fleet, app, "--concurrency", "1000")

    def count(what):
        return Counter(words[1] for _, _, words in ledger.read(fleet.folder) if words[0] == what)

    eventually_sync(lambda: len(count("end")) == 10_001, timeout=60, interval=0.2)
    assert count("start") == {f"{number}/0": 1 for number in range(10_000)} | {"long": 3}
    assert long.get_sync(20) == 0  # retries spent


def test_a_worker_that_was_stopped_past_its_lease_is_refused_and_goes_back_to_work(fleet, app):
    sleeper = start_worker(fleet, app, "--lease", "1s")
    former_lease = leases(app)[sleeper.pid].id
    handle = app.send_sync("in_thread", [1, 1])
    eventually_sync(lambda: noted(fleet, "start", "1/0"))
    sleeper.send_signal(signal.SIGSTOP)
    other = start_worker(fleet, app)
    assert handle.get_sync(20) == other.pid
    other.terminate()
    other.wait(20)

    sleeper.send_signal(signal.SIGCONT)
    assert app.send_sync("in_thread", [2]).get_sync(20) == sleeper.pid
    assert len(eventually_sync(lambda: noted(fleet, "end", "1/0")[1:])) == 1
    assert leases(app)[sleeper.pid].id != former_lease
    assert handle.get_sync(0) == other.pid


def test_clocks_that_differ_by_minutes_change_nothing(fleet, app):
    for skew in (600, -600):
        start_worker(fleet, app, "--lease", "2s", skew=skew)
    for number, skew in enumerate((600, -600)):
        code = (
            "import time; from tests.chaos import app, ledger; ledger.write('sent', '{0}/0', time.time());"
            "app.plain.apply_async_sync([{0}, 1], countdown=1, expires=120)"
        )
        (fleet.folder / f"send_{number}.py").write_text(code.format(number))
        fleet.start("producer", f"send_{number}", skew=skew)
    for key in ("0/0", "1/0"):
        eventually_sync(lambda key=key: noted(fleet, "end", key))
        [(sent_at, _)], [(started_at, _)] = noted(fleet, "sent", key), noted(fleet, "start", key)
        assert started_at - sent_at > 0.99
    clocks = [float(words[2]) for _, _, words in ledger.read(fleet.folder, "producer-*")]
    assert max(clocks) - min(clocks) > 1100


def probe(port, path):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://127.0.0.1:{port}{path}"
        ) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


@pytest.mark.long
@pytest.mark.timeout(240)
def test_the_probes_through_two_minutes_without_redis(fleet, app, server):
    port = free_port()
    worker = start_worker(fleet, app, "--http-port", port, "--concurrency", "1")
    handle = app.send_sync("in_thread", [1, 40])
    time.sleep(35)
    assert (probe(port, "/livez"), probe(port, "/readyz")) == (200, 200)
    server.kill()
    eventually_sync(lambda: probe(port, "/readyz") == 503)
    for _ in range(120):
        time.sleep(1)
        assert (probe(port, "/livez"), probe(port, "/readyz")) == (200, 503)
    server.start()
    eventually_sync(lambda: probe(port, "/readyz") == 200)
    assert handle.get_sync(20) == worker.pid
    assert len(noted(fleet, "start", "1/0")) == 1


@pytest.mark.long
def test_a_worker_leaves_within_its_grace_period_although_redis_is_frozen(fleet, app, server):
    worker = start_worker(fleet, app, "--drain-timeout", "1s", "--events")
    app.send_sync("in_thread", [1, 3600])
    eventually_sync(lambda: noted(fleet, "start", "1/0"))
    server.process.send_signal(signal.SIGSTOP)
    worker.terminate()
    assert worker.wait(1 + 15) == 0
