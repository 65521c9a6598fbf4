import weakref

import pytest
import redis

from gisila import GisilaQueue
from gisila.monitoring.formatting import span
from gisila.monitoring.samples import even_series, step_starts
from gisila.protocol.message import new_id
from gisila.store.history import runs
from gisila.store.history.samples import RESOLUTIONS, read_samples, take_samples
from gisila.store.workers import leases
from testbed.redis_server import RedisServer
from testbed.waiting import eventually_sync
from tests.support.desk import Desk
from tests.support.workers import running

START = 4_000_000_080_000  # a multiple of every step


class Clocked:
    def __init__(self, desk):
        self.store = desk.store
        self._reports = 0
        self.at(0)
        self.store.run_sync(leases.register("w", 10**9, ["default"], leases.Identity()))

    def at(self, seconds):
        self.now = START + int(seconds * 1000)
        self.store.clock = lambda: self.now

    def sample(self, seconds, **counters):
        self.at(seconds)
        self._reports += 1
        self.store.run_sync(leases.renew("w", self._reports, leases.Activity(), {"default": counters}))
        self.store.run_sync(take_samples())

    def series(self, step, count):
        samples = self.store.run_sync(read_samples(["default"], step, count + 1))["default"]
        return even_series(samples, step_starts(self.now, step, count), self.now)


def history_of(raw_redis, namespace):
    return {key: raw_redis.dump(key) for key in raw_redis.keys(f"{{{namespace}}}:history:*")}


def test_a_stuck_queue_writes_nothing_and_still_shows_its_growing_wait(desk, raw_redis, namespace):
    clocked = Clocked(desk)
    desk.add.delay_many_sync([(1,)] * 7)
    clocked.sample(1)
    written = history_of(raw_redis, namespace)
    for seconds in range(2, 9):
        clocked.sample(seconds)

    assert history_of(raw_redis, namespace) == written != {}
    series = clocked.series(2000, 6)
    assert (series.backlog, series.wait) == ([0, 7, 7, 7, 7, 7], [0, 2, 4, 6, 8, 8])


def test_rates_are_per_second_whenever_the_reports_came(desk):
    clocked = Clocked(desk)
    clocked.sample(0)
    for report in range(1, 20):
        clocked.sample(report * 1.1, runs=110, failed=11, wait_milliseconds=110 * 250)
    clocked.sample(61, runs=30)  # after a silence
    clocked.at(62)

    series = clocked.series(2000, 32)
    assert series.runs[1:] == [*[100] * 10, *[0] * 19, 15, None]
    assert (series.failures[5], series.wait[5]) == (10, 0.25)


def test_the_runs_of_a_queues_very_first_step_are_plotted(desk):
    clocked = Clocked(desk)
    clocked.sample(0)
    clocked.sample(1, runs=480)
    clocked.at(240)

    assert clocked.series(RESOLUTIONS[-1].step, 2).runs == [pytest.approx(2, rel=0.01), None]


def test_a_brief_backlog_shows_in_the_coarsest_plot(desk):
    clocked = Clocked(desk)
    desk.add.delay_many_sync([(1,)] * 40)
    clocked.sample(1)
    desk.app.purge_sync("default")
    clocked.sample(5)
    clocked.at(300)

    assert clocked.series(RESOLUTIONS[-1].step, 2).backlog == [40, 0]


def test_history_is_bounded_and_every_key_expires(desk, raw_redis, namespace):
    clocked, finest = Clocked(desk), RESOLUTIONS[0]
    for step in range(finest.rows + 20):
        clocked.sample(2 * step, runs=1)
    ended = iter(range(10_000))
    for task in ["frequent"] * 2 + [f"rare.{number}" for number in range(25)]:
        batch = [runs.RecentRun(new_id(), task, "q", "failed", next(ended), 0, 0, "w", "") for _ in range(90)]
        desk.store.run_sync(runs.add_runs([(run, 60_000) for run in batch]))
        assert len(desk.store.run_sync(runs.newest_runs(500, task))) <= runs.MOST_RUNS_OF_A_TASK

    keys = raw_redis.keys(f"{{{namespace}}}:history:*")
    assert len(desk.store.run_sync(read_samples(["default"], finest.step, 10_000))["default"]) == finest.rows
    assert sum(b":history:run:" in key for key in keys) == runs.MOST_RUNS
    assert min(map(raw_redis.pttl, keys)) > 0


def test_a_worker_with_default_settings_leaves_runs_and_samples_on_either_store(app):
    for desk in (Desk(app), Desk(GisilaQueue.memory())):
        with desk.working():
            rare = desk.echo.delay_sync("x" * 10_000)
            desk.add.delay_many_sync([(1, 2)] * 100)[-1].get_sync(20)

        newest, record = desk.store.run_sync(runs.newest_runs(1))[0], desk.wait_for_record(rare.id)
        assert (newest.task, newest.outcome, newest.result) == ("math.add", "succeeded", "3")
        assert (record.is_whole, len(record.message), len(record.result)) == (False, 4000, 300)
        assert desk.store.run_sync(read_samples(["default"], 2000, 99))["default"][-1].counters.runs == 101
        assert desk.store.run_sync(read_samples(["default"], 2000, 99))["default"][0].counters.runs == 0


async def test_history_does_not_hold_large_arguments_until_the_next_heartbeat(app):
    contexts = []

    @app.task("large")
    async def large(ctx, text: str) -> None:
        contexts.append(weakref.ref(ctx))

    async with running(app, concurrency=1):
        results = await large.delay_many([("x" * 100_000,)] * 10)
        await results[-1].get(20)
        assert sum(context() is not None for context in contexts) <= 1
    assert len(await app.store.run(runs.newest_runs(50))) == 10


def test_a_run_is_kept_no_longer_than_its_result_and_is_forgotten_with_it(desk, raw_redis, namespace):
    brief = desk.app.task("brief", lambda: None, result_ttl=30)
    with desk.working():
        at_once, later, expiring = desk.add.delay_sync(1), desk.add.delay_sync(2), brief.delay_sync()
        at_once.get_sync(10)
        at_once.forget_sync()  # most often before the heartbeat has written it
        desk.wait_for_record(later.id)
        later.forget_sync()

    assert [run.id for run in desk.store.run_sync(runs.newest_runs(10))] == [expiring.id]
    assert 0 < raw_redis.ttl(f"{{{namespace}}}:history:run:{expiring.id}") <= 30


def test_one_worker_samples_and_another_takes_over_when_it_falls_silent(desk):
    clocked = Clocked(desk)
    desk.store.run_sync(leases.register("other", 10**9, ["default"], leases.Identity()))

    def is_sampler(worker, seconds):
        clocked.at(seconds)
        return desk.store.run_sync(leases.renew(worker, seconds, leases.Activity(), {})).is_sampler

    beats = [("w", 1), ("other", 2), ("w", 2), ("other", 6), ("w", 7)]
    assert [is_sampler(*beat) for beat in beats] == [True, False, True, True, False]


def test_a_full_redis_loses_history_and_no_task(tmp_path):
    with RedisServer(tmp_path) as server, redis.Redis.from_url(server.url) as client:
        desk = Desk(GisilaQueue.redis(server.url))
        desk.add.delay_many_sync([(1,)] * 20)
        client.config_set("maxmemory", 1)
        with desk.working():
            eventually_sync(lambda: desk.queue().counters.runs == 20)
        desk.app.close_sync()
        assert client.keys("*:history:run*") == client.keys("*:history:samples*") == []


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0, "0ms"), (0.0042, "4.2ms"), (0.9996, "1s"), (9.96, "10s"), (59.6, "1m"), (3725, "1h 2m"), (90_000, "1d 1h")],
)
def test_spans_round_into_the_next_unit(seconds, words):
    assert span(seconds) == words
