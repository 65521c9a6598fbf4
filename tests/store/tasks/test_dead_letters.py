from gisila.store.tasks import control, dead
from gisila.store.tasks.usage import read_usage
from gisila.store.tidy import tidy
from gisila.store.workers.exchange import Gate
from tests.store.actors import FAILURE, Claimer, Clock, demand, put, state
from tests.support.recording import record_calls


def test_replay_queues_a_letter_once_with_fresh_retries(store):
    [task_id], worker = put(store, retries=3, expires_in=5), Claimer(store)
    worker.fail(worker.take(1))
    [letter] = store.run_sync(dead.read_letters([task_id, "missing"]))
    assert (letter.reason, letter.error, state(store, task_id)) == ("failed", FAILURE, "failure")
    assert [store.run_sync(dead.replay([task_id])) for _ in range(2)] == [1, 0]
    assert state(store, task_id) == "pending"
    [(message, _, _)] = worker.take(5)
    assert (message.id, message.args, message.retries, message.expiry) == (task_id, [0], 0, None)


def test_discard_deletes_a_letter(store):
    sent, worker = put(store, 2), Claimer(store)
    worker.fail(worker.take(2))
    assert store.run_sync(dead.discard(sent[:1])) == 1
    assert store.run_sync(dead.read_index()) == (1, 0, sent[1:])


def test_no_script_carries_many_large_letters(store):
    sent, worker = put(store, 12, kwargs={"text": "x" * 300_000}), Claimer(store)
    while claimed := worker.take(1):
        worker.fail(claimed)
    calls = record_calls(store)
    assert [letter.id for letter in store.run_sync(dead.read_letters(["missing", *sent]))] == sent
    assert len(store.run_sync(dead.read_summaries(sent))) == 12
    assert (store.run_sync(dead.replay(sent[:6])), store.run_sync(dead.discard(sent))) == (6, 6)
    assert demand(store).ready == 6
    assert max(call.size for call in calls) < 1_500_000


def test_no_dead_letter_is_dropped_however_many_there_are(app):
    sent, worker = put(app.store, 10_050), Claimer(app.store)
    while claimed := worker.take(1000):
        worker.fail(claimed)
    total, dropped, listed = app.store.run_sync(dead.read_index())
    assert (total, dropped, sorted(listed)) == (10_050, 0, sorted(sent))
    assert app.store.run_sync(dead.read_index(9_990, 25)).ids == listed[9_990:10_015]


def test_dead_letters_are_counted_in_bytes(store):
    sent, worker = put(store, 3, kwargs={"text": "x" * 100_000}), Claimer(store)
    worker.fail(worker.take(3))
    assert 300_000 < store.run_sync(read_usage()).usage.dead < 303_000
    store.run_sync(dead.replay(sent[:1]))
    store.run_sync(dead.discard(sent[1:]))
    assert store.run_sync(read_usage()).usage.dead == 0


def test_each_letter_lasts_its_own_time(store):
    clock, worker = Clock(store), Claimer(store)
    long, short = put(store, 2)
    worker.fail(worker.take(1), ttl=2000)
    worker.fail(worker.take(1), ttl=1000)
    for passed, left in [(999, {long, short}), (1, {long}), (999, {long}), (1, set())]:
        clock.now += passed
        store.run_sync(tidy())
        assert set(store.run_sync(dead.read_index()).ids) == left


def test_purge_revokes_what_waits_and_leaves_what_runs(store):
    worker = Claimer(store, gates={"limited": Gate(permits=0)})
    held, running = put(store, task="limited"), put(store)
    worker.take(1)
    waiting = held + put(store, 300) + put(store, delay=10**9) + put(store, dedupe="k")
    assert store.run_sync(control.purge("q")) == 303
    assert {state(store, each) for each in [*waiting[:2], *waiting[-2:]]} == {"revoked"}
    assert state(store, running[0]) == "started"
    put(store, dedupe="k")
    left = demand(store)
    assert (left.ready, left.delayed, left.held, left.running) == (1, 0, {}, 1)
