from gisila import outcomes
from gisila.message import Failure, State
from gisila.store.tasks import browse, dead, purge
from gisila.store.workers.exchange import Gate
from tests.store.actors import START, Claimer, demand, put, state
from tests.support.recording import record_calls

FAILURE = Failure("Boom", "it broke")


def bury(worker, claimed, padding=b""):
    settlements = []
    for each in claimed:
        settlements.append(outcomes.unsuccessful(each, State.FAILURE, FAILURE, 60_000, 60_000))
        raw = each.raw + padding
        settlements[-1].dead_letter = outcomes.dead_letter(each.message.id, "t", "q", raw, "failed", FAILURE, START)
    worker.settle(*settlements)


def test_replay_queues_a_letter_once_with_fresh_retries(store):
    [task_id], worker = put(store, retries=3, expires_in=5), Claimer(store)
    bury(worker, worker.take(1))
    [letter] = store.run_sync(dead.read_letters([task_id, "missing"]))
    assert (letter.reason, letter.error, state(store, task_id)) == ("failed", FAILURE, "failure")
    assert [store.run_sync(dead.replay([task_id])) for _ in range(2)] == [1, 0]
    assert state(store, task_id) == "pending"
    [(message, _, _)] = worker.take(5)
    assert (message.id, message.args, message.retries, message.expiry) == (task_id, [0], 0, None)


def test_discard_deletes_a_letter(store):
    sent, worker = put(store, 2), Claimer(store)
    bury(worker, worker.take(2))
    assert store.run_sync(dead.discard(sent[:1])) == 1
    assert store.run_sync(dead.read_index()) == (1, 0, sent[1:])


def test_no_script_carries_many_large_letters(store):
    sent, worker = put(store, 12, kwargs={"text": "x" * 300_000}), Claimer(store)
    while claimed := worker.take(1):
        bury(worker, claimed)
    calls = record_calls(store)
    assert [letter.id for letter in store.run_sync(dead.read_letters(["missing", *sent]))] == sent
    assert len(store.run_sync(browse.dead_summaries())) == 12
    assert (store.run_sync(dead.replay(sent[:6])), store.run_sync(dead.discard(sent))) == (6, 6)
    assert demand(store).ready == 6
    assert max(call.size for call in calls) < 1_500_000


def test_dead_letters_are_bounded_in_number(app):
    put(app.store, 10_050)
    worker = Claimer(app.store)
    while claimed := worker.take(1000):
        bury(worker, claimed)
    assert app.store.run_sync(dead.read_index(0, 0)) == (10_000, 50, [])


def test_dead_letters_are_bounded_in_bytes(app):
    sent, worker = put(app.store, 14), Claimer(app.store)
    while claimed := worker.take(1):
        bury(worker, claimed, b" " * 4_000_000)
    assert app.store.run_sync(dead.read_index()) == (12, 2, sent[:1:-1])
    app.store.run_sync(dead.discard(sent))


def test_purge_revokes_what_waits_and_leaves_what_runs(store):
    worker = Claimer(store, gates={"limited": Gate(permits=0)})
    held, running = put(store, task="limited"), put(store)
    worker.take(1)
    waiting = held + put(store, 300) + put(store, delay=10**9) + put(store, dedupe="k")
    assert store.run_sync(purge.purge("q")) == 303
    assert {state(store, each) for each in [*waiting[:2], *waiting[-2:]]} == {"revoked"}
    assert state(store, running[0]) == "started"
    put(store, dedupe="k")
    left = demand(store)
    assert (left.ready, left.delayed, left.held, left.running) == (1, 0, {}, 1)
