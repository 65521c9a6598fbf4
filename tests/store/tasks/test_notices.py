"""Notices are handed out safely, and do not fill Redis when nobody takes them."""

import pytest
import redis

from gisila import GisilaQueue, StoreFull
from gisila.store.tasks import notices
from gisila.store.tasks.demand import read_demand
from gisila.store.tasks.usage import read_usage
from gisila.store.tidy import tidy
from gisila.store.workers import leases
from testbed.redis_server import RedisServer
from tests.store.actors import Claimer

MINUTE = 60_000


class Namespace:
    def __init__(self, app):
        self.app, self.run, self.now = app, app.store.run_sync, 1_800_000_000_000
        app.store.clock = lambda: self.now
        self.run(notices.listen(["job"], is_worker=True))

    def revoke(self, count, size=0):
        task = self.app.lookup("job") or self.app.task("job", lambda: None)
        ids = [self.app.send_sync(task.name, headers={"pad": "x" * size}).id for _ in range(count)]
        self.app.purge_sync("default")
        return ids

    def take(self, worker, number=0, want=100, finished=()):
        self.run(leases.register(worker, MINUTE, ["default"], leases.Identity()))
        return self.run(notices.take(worker, number, want, ["job"], finished))


@pytest.fixture
def space(redis_url, namespace):
    app = GisilaQueue.redis(redis_url, namespace)
    yield Namespace(app)
    app.close_sync()


def ids_of(taken):
    return [each.id for each in taken.notices]


def test_a_resend_gets_the_same_notices_and_a_late_copy_takes_none(space):
    ids = space.revoke(5)
    assert ids_of(space.take("w", 0, 2)) == ids_of(space.take("w", 0, 2)) == ids[:2]
    assert ids_of(space.take("w", 2, 2, [0, 1])) == ids[2:4]
    assert ids_of(space.take("w", 0, 2)) == []
    space.run(leases.recover("w", leases.expiry_of("w")))
    assert sorted(ids_of(space.take("next"))) == sorted(ids[2:])


def test_a_notice_is_given_up_after_five_crashes_but_not_after_clean_stops(space):
    ids = space.revoke(1)
    for number in range(12):
        assert ids_of(space.take(f"w{number}")) == ids
        space.run(leases.recover(f"w{number}", leases.RecoveryCause("", is_crash=number >= 7)))
    assert space.take("last") == ([], True, 1)


def test_with_no_worker_to_take_them_the_oldest_go_and_the_rest_count_as_usage(space):
    ids = space.revoke(20, size=1_000_000)
    space.run(tidy())
    assert space.run(read_usage()).usage.total > 20_000_000
    space.now += 6 * MINUTE
    ids += space.revoke(2, size=1_000_000)
    assert space.run(read_usage()).usage.total < 17 << 20
    taken = space.take("w", want=1)
    assert (ids_of(taken), taken.dropped) == ([ids[6]], 6)


def test_expired_tasks_are_found_in_a_long_queue_but_claimed_ones_are_left_to_their_worker(space):
    task = space.app.task("job", lambda: None)
    task.delay_many_sync([()] * 1200, expires=60)
    Claimer(space.app.store, ["default"]).take(3)
    task.delay_many_sync([()] * 700)
    space.now += MINUTE
    space.run(tidy())
    assert len(space.take("w", want=2000).notices) == 1197
    queue = space.run(read_demand()).queues["default"]
    assert (queue.ready, queue.running + queue.orphaned) == (700, 3)


def test_a_hook_that_was_removed_leaves_nothing_in_the_end(space, raw_redis, namespace):
    space.revoke(3)
    space.now += 36 * 24 * 60 * MINUTE
    space.run(tidy())
    space.revoke(1)
    assert raw_redis.keys(f"{{{namespace}}}:notice*") == raw_redis.keys(f"{{{namespace}}}:listeners") == []


def test_a_full_redis_drops_the_notices_that_no_worker_is_there_to_take(tmp_path):
    with RedisServer(tmp_path) as server, redis.Redis.from_url(server.url) as client:
        space = Namespace(GisilaQueue.redis(server.url))
        empty = client.info("memory")["used_memory"]
        space.revoke(300, size=30_000)
        client.config_set("maxmemory", empty + 6_000_000)
        space.run(tidy())
        with pytest.raises(StoreFull):
            space.app.send_sync("job")
        space.now += 6 * MINUTE
        space.run(tidy())
        space.app.send_sync("job")
        space.app.close_sync()
