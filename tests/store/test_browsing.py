"""The scripts behind status and the dashboard, on every kind of server."""

from datetime import UTC, datetime

from gisila import BeatEntry, GisilaQueue, Schedule
from gisila.monitoring.status import read_status
from gisila.monitoring.tasks import read_details
from gisila.schedules.entry import MirroredEntry
from gisila.store.history import runs, samples
from gisila.store.schedules.browse import failing_schedules
from gisila.store.schedules.mirror import mirror_schedules
from gisila.store.tasks import browse, dead
from gisila.store.tasks.demand import read_demand
from testbed.waiting import eventually_sync
from tests.store.actors import Claimer, put
from tests.support.desk import Desk
from tests.support.recording import record_calls


def test_a_namespace_can_be_looked_into(store):
    desk, run = Desk(GisilaQueue(store)), store.run_sync
    run(
        mirror_schedules(
            [MirroredEntry(BeatEntry("a", "mail.send", Schedule.every(60), ["x"]), "u", 1, datetime.now(UTC))]
        )
    )
    with desk.working(), desk.beating():
        [failed] = desk.fail("no stamp")
        eventually_sync(lambda: run(failing_schedules()) == ["resource/a"])
    large, delayed = desk.echo.delay_sync("x" * 5000), desk.add.apply_async_sync([1], countdown=60)
    run(samples.take_samples())

    status = run(read_status(store))
    assert [(queue.name, queue.ready, queue.failures_last_minute) for queue in status.queues] == [
        ("default", 1, 0),
        ("mail", 0, 2),
    ]
    assert {letter.error.message for letter in run(dead.read_summaries(run(dead.read_index()).ids))} == {
        "no stamp",
        "x",
    }
    assert failed in [each.id for each in run(runs.newest_runs(5, "mail.send"))]
    assert run(read_details(large.id)).message.args == ["x" * 5000]
    [ready], [later] = run(browse.next_waiting(["default"], 5, 5))["default"]
    assert (ready.is_whole, delayed.id in later.text, 60_000 <= later.due - ready.due < 80_000) == (False, True, True)
    assert run(samples.read_samples(["default"], 2000, 1))["default"][0].backlog == 1


def test_large_delayed_messages_do_not_use_up_what_status_may_read(store):
    for queue in "abcd":
        put(store, 3, queue, delay=60_000, kwargs={"text": "x" * 1_000_000})
    put(store, 1, "z", delay=60_000, unknown_since=1, note="no worker knows t")
    assert [queue.unrunnable for queue in store.run_sync(read_status(store)).queues] == [*[""] * 4, "no worker knows t"]


def test_many_queues_are_counted_a_few_at_a_time(store, monkeypatch):
    monkeypatch.setattr("gisila.store.tasks.demand._BATCH", 2)
    names = list("abcde")
    for name in names:
        put(store, 3, name)
        Claimer(store, [name], lease=60_000).take(1)
    calls = record_calls(store)
    for asked in ([], names):
        queues = store.run_sync(read_demand(asked)).queues.values()
        assert [(each.name, each.ready, each.running, each.workers) for each in queues] == [(n, 2, 1, 1) for n in names]
    assert len(calls) == 6
