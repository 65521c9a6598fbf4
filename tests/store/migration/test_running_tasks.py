"""Workers of format 1, as the keys that they keep. One claims nothing while its field `retired` is in the future."""

import pytest

from gisila.store.migration import drain
from gisila.store.migration.migrate import Progress
from gisila.store.tasks.results import inspect_task
from tests.store.migration.support import Migration, compact, message, push

CLAIMED = "{shop}:claimed:w|default"


class OldWorker:
    def __init__(self, app, client):
        self.client, self.now, self.task = client, app.store.clock(), message()
        activity = {"running": [{"id": self.task["id"], "task": "note", "queue": "default", "seconds": 90}]}
        client.hset("{shop}:worker:w", mapping={"lease": 300, "queues": '["default"]', "activity": compact(activity)})
        client.zadd("{shop}:leases", {"w": self.now + 300})
        client.hset(CLAIMED, self.task["id"], compact(self.task))
        client.sadd("{shop}:queues", "default")

    def may_claim(self):
        return int(self.client.hget("{shop}:worker:w", "retired") or 0) <= self.now

    def finish(self):
        self.client.delete(CLAIMED)


@pytest.fixture
def worker(app, client, monkeypatch):
    monkeypatch.setattr(drain, "FIRST_HOLD", 0.05)
    monkeypatch.setattr(drain, "_LAST_REPORT", 0.1)
    return OldWorker(app, client)


def test_a_running_task_ends_first_and_what_it_sends_is_kept(app, client, worker):
    seen = []

    class Watcher(Progress):
        def waiting(self, running):
            seen.append(running)

    migration = Migration(app.store, Watcher())
    migration.advance_until(lambda: len(seen) == 30)
    assert {(each.tasks, each.longest.id, each.may_claim) for each in seen} == {(1, worker.task["id"], False)}
    assert (client.get("{shop}:format"), worker.may_claim()) == ("1", False)
    sent = push(client, [message() for _ in range(5000)])  # more than it had allowed for
    worker.finish()
    assert migration.finish().tasks == 5000
    assert client.lrange("{shop}:ready:default", 0, -1) == sent
    assert not client.exists("{shop}:leases", "{shop}:worker:w")


def test_a_worker_gets_the_time_to_report_its_last_runs(app, client, worker, monkeypatch):
    monkeypatch.setattr(drain, "_LAST_REPORT", 1000)
    worker.finish()
    migration = Migration(app.store)
    for _ in range(30):
        migration.advance()
    assert (client.get("{shop}:format"), worker.may_claim()) == ("1", False)


def test_workers_claim_again_soon_after_a_migration_was_killed_while_it_waited(app, worker):
    Migration(app.store).advance_until(lambda: not worker.may_claim())
    worker.now += 5000
    assert worker.may_claim()


def test_a_task_that_waits_for_a_queued_one_is_not_waited_for_in_vain(app, client, worker):
    client.set("{shop}:waiting", 1)
    migration = Migration(app.store)
    for may_claim in (False, True, False):
        migration.advance_until(lambda may_claim=may_claim: worker.may_claim() == may_claim)
    worker.finish()
    assert migration.finish()


@pytest.mark.parametrize("was_stopping", [False, True])
def test_the_task_of_a_worker_that_is_gone_goes_to_the_head_of_its_queue(app, client, worker, was_stopping):
    client.zadd("{shop}:leases", {"w": 0})
    if was_stopping:
        client.hset("{shop}:worker:w", "seized", '{"note":"stopped","is_crash":false}')
    waiting = push(client, [message()])
    Migration(app.store).finish()
    assert client.lrange("{shop}:ready:default", 0, -1) == [worker.task["id"], *waiting]
    found = app.store.run_sync(inspect_task(worker.task["id"])).message
    assert (found.deliveries, found.crashes) == (2, 0 if was_stopping else 1)


def test_a_worker_whose_lease_ran_out_gets_a_whole_lease_to_come_back(app, client, worker):
    client.zadd("{shop}:leases", {"w": 0})
    client.hset("{shop}:worker:w", "lease", 3_600_000)
    migration = Migration(app.store)
    for _ in range(30):
        migration.advance()
    assert client.get("{shop}:format") == "1"
