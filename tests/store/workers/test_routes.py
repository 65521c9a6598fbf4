"""Where a task goes when its producer lacks the definition, and how long pools and queues are remembered."""

import pytest

from gisila.protocol.message import new_id
from gisila.store.tasks.demand import read_demand
from gisila.store.tasks.results import inspect_task
from gisila.store.tidy import tidy
from gisila.store.workers import leases
from gisila.store.workers.catalog import KnownTask, read_catalogs
from tests.store.actors import Clock


@pytest.fixture
def clock(app):
    return Clock(app.store)


def start(app, pool, **routes):
    worker, catalog = new_id(), {task: KnownTask(queue) for task, queue in routes.items()}
    app.store.run_sync(leases.register(worker, 10**10, ["served"], leases.Identity(pool=pool), catalog))
    return worker


def stop(app, worker):
    app.store.run_sync(leases.recover(worker, leases.RecoveryCause("stopped", is_crash=False), only_if_expired=False))


def route(app, task):
    return app.store.run_sync(inspect_task(app.send_sync(task).id)).queue


def test_an_old_pod_that_restarts_during_a_rollout_takes_no_route_away(app):
    old = start(app, "pool", moved="before")
    start(app, "pool", moved="after", added="new")
    stop(app, old)
    start(app, "pool", moved="before")
    assert (route(app, "added"), route(app, "moved")) == ("new", "after")


def test_a_rollback_brings_the_old_routes_back(app):
    stop(app, start(app, "pool", moved="before"))
    new = start(app, "pool", moved="after", added="new")
    start(app, "pool", moved="before")
    stop(app, new)
    assert (route(app, "added"), route(app, "moved")) == ("default", "before")


def test_the_newest_of_two_pools_that_disagree_wins_whoever_starts_later(app):
    start(app, "b", task="older")
    start(app, "a", task="newer")
    for pool, routes in [("c", {"other": "elsewhere"}), ("b", {"task": "older"})]:
        start(app, pool, **routes)
        assert route(app, "task") == "newer"


def test_a_pool_at_zero_keeps_its_catalog_and_a_laptop_leaves_none(app):
    stop(app, start(app, "pool", task="cluster"))
    laptop = start(app, "", task="laptop", scratch="laptop")
    assert len(app.store.run_sync(read_catalogs())) == 2
    stop(app, laptop)
    assert (list(app.store.run_sync(read_catalogs())), route(app, "task")) == (["pool"], "cluster")


def test_queues_that_are_empty_and_unserved_are_forgotten(app, clock):
    start(app, "pool")
    for number in range(1500):
        app.send_sync("t", queue=f"once-{number}").revoke_sync()
    app.send_sync("t", queue="waiting")
    app.send_sync("t", queue="later", countdown=86400)
    clock.now += 61_000
    app.store.run_sync(tidy())
    assert set(app.store.run_sync(read_demand()).queues) == {"served", "waiting", "later"}
