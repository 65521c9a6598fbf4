"""However a migration is disturbed, it ends with the data that an undisturbed one gives."""

import random
import subprocess
from collections import Counter

import pytest

from gisila.errors import MigrationNeeded
from gisila.store.migration import batches
from gisila.store.tasks.results import inspect_task
from testbed.command import GISILA, clean_environment, gisila
from tests.faults.stored_data import dump, load
from tests.store.migration.support import EVERY_KEY, MIDWAY, Migration, message, push, store_results
from tests.support.fault_proxy import FaultProxy

_BY_THE_CLOCK = ("{shop}:wakeup:", "{shop}:result", "{shop}:events")


class Trial:
    def __init__(self, app, client, stored):
        self.app, self.client, self.stored = app, client, stored
        self.start_over()
        migration, self.requests = Migration(app.store), 1
        while migration.advance():
            self.requests += 1
        self.migrated, self.expected = migration.migrated, self.contents()
        self.start_over()

    def start_over(self):
        self.client.flushall()
        with self.client.pipeline(transaction=False) as pipeline:
            load(pipeline, self.stored["keys"])
            pipeline.execute()
        for key in self.client.keys("{shop}:worker:*"):
            self.client.hset(key, "lease", 0)  # so that nobody waits for the dead worker

    def contents(self):
        """Results are read by id, since they are stored with the time of their conversion."""
        keys = dump(self.client)
        ids = {key.rpartition(":")[2] for key in self.stored["keys"] if key.startswith("{shop}:result:")}
        outcomes = {each: self.app.store.run_sync(inspect_task(each)) for each in ids | {*self.stored["ids"].values()}}
        events = len(keys.get("{shop}:events", {}).get("stream", ()))
        return {key: value for key, value in keys.items() if not key.startswith(_BY_THE_CLOCK)}, outcomes, events


@pytest.fixture(params=[EVERY_KEY, MIDWAY], ids=["every key", "midway"])
def trial(request, app, client, monkeypatch):
    monkeypatch.setattr(batches, "_MOST_WRITES", 7)  # so that a workflow takes several scripts
    return Trial(app, client, request.param)


def test_it_is_killed_after_every_request_in_turn(trial, app, client):
    """No run hears its last reply. One that has made no progress is followed by one that lives a request longer."""
    requests, kills, before = 0, 0, None
    while client.get("{shop}:format") != "2":
        migration = Migration(app.store)
        for _ in range(requests):
            migration.advance()
        migration.send()
        marks = [client.hgetall("{shop}:migration"), client.zcard("{shop}:migration:sources")]
        requests, kills, before = 0 if marks != before else requests + 1, kills + 1, marks
    assert kills > trial.requests
    assert trial.contents() == trial.expected


@pytest.mark.parametrize("seed", range(3))
def test_it_is_killed_at_random_and_its_requests_are_resent(trial, app, client, seed):
    chance, migration = random.Random(seed), Migration(app.store)
    while migration.request:
        if chance.random() < 0.2:
            migration.send()
        if chance.random() < 0.03:
            migration = Migration(app.store)
        if client.get("{shop}:format") != "2":
            with pytest.raises(MigrationNeeded):
                app.send_sync("echo")
        migration.advance()
    assert trial.contents() == trial.expected


@pytest.mark.parametrize("seed", range(4))
def test_two_run_at_once(trial, app, seed):
    chance, both = random.Random(seed), [Migration(app.store), Migration(app.store)]
    while unfinished := [each for each in both if each.request]:
        migration = chance.choice(unfinished)
        for _ in range(chance.choice([1, 1, 2, 3, 20])):
            if not migration.advance():
                break
    assert trial.contents() == trial.expected
    assert Counter(each.migrated for each in both) == {trial.migrated: 1, None: 1}


@pytest.mark.parametrize("seed", range(4))
def test_redis_loses_its_last_writes(trial, app, client, seed):
    """As in a failover. The migration is not told."""
    chance, migration = random.Random(seed), Migration(app.store)
    migration.advance_until(lambda: migration.is_at("drain"))
    for _ in range(seed * 2):
        migration.advance()
    replica = dump(client)
    for _ in range(chance.randrange(2, 25)):
        migration.advance()
    client.flushall()
    load(client, replica)
    migration.finish()
    assert trial.contents() == trial.expected


def test_the_command_is_killed_and_its_last_request_arrives_late(server, client):
    ids = push(client, [message(args=[number]) for number in range(2000)])
    store_results(client, 10)
    with FaultProxy(server.port) as proxy:
        first, *_ = [proxy.hold_request(ids[1010].encode()) for _ in range(100)]  # and each resend
        environment = clean_environment(GISILA_REDIS_URL=proxy.url, GISILA_NAMESPACE="shop")
        with subprocess.Popen([*GISILA, "migrate", "--yes"], env=environment) as process:
            assert first.sprung.wait(60)
            process.kill()
        assert (client.get("{shop}:format"), client.hlen("{shop}:tasks")) == ("1 to 2", 1000)
        again = gisila("migrate", "--yes", GISILA_REDIS_URL=server.url, GISILA_NAMESPACE="shop")
        proxy.deliver(first)
    assert "2,000 waiting tasks, 0 dead letters and 10 results" in again.stdout
    assert client.lrange("{shop}:ready:default", 0, -1) == ids
