import threading
import time

from gisila.protocol import transitions
from gisila.protocol.message import Failure, Payload, encode
from gisila.store.tasks import control, results
from gisila.store.tasks.enqueue import Delivery
from gisila.store.workers import catalog
from gisila.store.workers.exchange import Gate
from tests.store.actors import START, Claimer, Clock, demand, ids, outgoing, put, send, state


def test_messages_are_claimed_in_order_and_only_as_many_as_asked(store):
    sent = put(store, 5)
    worker = Claimer(store)
    assert ids(worker.take(3)) == sent[:3]
    assert (demand(store).ready, demand(store).running) == (2, 3)
    assert [state(store, each) for each in sent[2:4]] == ["started", "pending"]


def test_one_exchange_finishes_a_batch_and_claims_the_next(store):
    sent = put(store, 4)
    worker = Claimer(store)
    assert ids(worker.take(2, succeeded=worker.take(2))) == sent[2:]
    assert bytes(store.run_sync(results.inspect_task(sent[0])).result.value) == b"7"
    assert demand(store).running == 2


def test_a_payload_comes_back_byte_for_byte(store):
    args = [2**70, 0.1234567890123456, [], {}, 'é"\\\n\0']
    send(store, outgoing(args))
    worker = Claimer(store)
    [first] = worker.take(1)
    [again] = worker.take(1, transitions=[transitions.retried(first, Failure("E", ""), 0)])
    assert again.raw.endswith(b"\n\n" + encode(Payload(args)))


def test_more_messages_than_one_script_takes(store):
    sent = put(store, 2500)
    worker = Claimer(store)
    assert ids([*worker.take(1000), *worker.take(1000), *worker.take(1000)]) == sent


def test_priority_empties_earlier_queues_first_and_round_robin_shares(store):
    put(store, 10, "a"), put(store, 10, "b")
    assert [each.queue for each in Claimer(store, ["a", "b"]).take(4)] == ["a"] * 4
    assert [each.queue for each in Claimer(store, ["a", "b", "c"], round_robin=True).take(6)].count("b") == 2


def test_a_delayed_message_is_claimed_at_its_time_and_not_before(store):
    clock = Clock(store)
    [task_id] = put(store, delay=5000)
    worker = Claimer(store)
    clock.now += 4999
    assert (worker.take(1), worker.claim.wake_at, state(store, task_id)) == ([], START + 5000, "scheduled")
    assert (demand(store).ready, demand(store, horizon=1).soon) == (0, 1)
    clock.now += 1
    assert demand(store).ready == 1
    assert ids(worker.take(1)) == [task_id]


def test_the_oldest_wait_counts_from_when_a_message_could_start(store):
    clock = Clock(store)
    put(store)
    clock.now += 700
    assert demand(store).oldest_wait == 700


def test_an_idle_worker_is_woken_by_an_enqueue(store):
    worker = Claimer(store)
    timer = threading.Timer(0.1, put, [store])
    timer.start()
    began = time.monotonic()
    assert len(worker.take(1, wait=60)) == 1
    assert time.monotonic() - began < 30
    timer.join()


def test_a_resent_enqueue_adds_nothing(store):
    delivery = Delivery([outgoing([])])
    request = next(delivery.send())

    def resend():
        yield request

    store.run_sync(resend())
    store.run_sync(delivery.send())
    put(store)
    store.run_sync(resend())
    assert demand(store).ready == 2


def test_a_resent_exchange_changes_nothing_and_lists_what_is_held(store):
    put(store, 3)
    worker = Claimer(store)
    [first] = worker.take(1)
    retry = [transitions.retried(first, Failure("E", ""), 0)]
    lost = worker.take(3, transitions=retry)
    assert sorted(ids(worker.take(3, transitions=retry, resend=True))) == sorted(ids(lost))
    assert worker.claim.lists_all
    assert (demand(store).ready, demand(store).running) == (0, 3)


def test_a_dedupe_key_is_held_until_the_final_outcome(store):
    def call():
        return send(store, outgoing([], dedupe="t|k"))

    first, worker = call(), Claimer(store)
    [claimed] = worker.take(5)
    [claimed] = worker.take(5, transitions=[transitions.retried(claimed, Failure("E", ""), 0)])
    assert call() == first
    worker.apply(transitions.succeeded(claimed, b"1", 0))
    assert call() != first


def test_a_message_with_no_queue_goes_where_workers_published_its_task(store):
    store.run_sync(catalog.publish_catalog("pool", {"t": catalog.KnownTask("q")}))
    put(store, queue=""), put(store, queue="", task="other")
    store.run_sync(catalog.forget_catalog("pool"))
    put(store, queue="")
    assert (demand(store).ready, demand(store, "default").ready) == (1, 2)


def test_a_gate_holds_back_one_task_in_order_while_others_pass(store):
    limited, free = put(store, 5, task="limited"), put(store, 2)
    worker = Claimer(store, gates={"limited": Gate(permits=2)})
    assert ids(worker.take(10)) == limited[:2] + free
    assert (worker.claim.throttled, demand(store).held) == ([b"limited"], {"limited": 3})
    assert state(store, limited[2]) == "scheduled"
    assert ids(worker.take(10)) == limited[2:4]


def test_a_shared_limit_counts_every_worker(store):
    clock = Clock(store)
    sent = put(store, 7)
    first, second = (Claimer(store, gates={"t": Gate(count=3, per=1000)}) for _ in range(2))
    assert ids(first.take(2) + second.take(5)) == sent[:3]
    clock.now += 999
    assert (second.take(5), second.claim.wake_at) == ([], START + 1000)
    clock.now += 1
    assert ids(second.take(5)) == sent[3:6]


def test_pauses_are_stored(store):
    assert store.run_sync(control.set_paused("queue", "a", True))
    store.run_sync(control.set_paused("task", "held", True))
    in_paused_queue, of_paused_task, free = put(store, queue="a"), put(store, task="held"), put(store)
    worker = Claimer(store, ["a", "q"])
    assert ids(worker.take(5)) == free
    assert demand(store, "a").is_paused
    store.run_sync(control.set_paused("queue", "a", False))
    store.run_sync(control.set_paused("task", "held", False))
    assert ids(worker.take(5)) == in_paused_queue + of_paused_task


def test_a_revoked_task_ends_at_once_wherever_it_waited(store):
    worker = Claimer(store, gates={"limited": Gate(permits=0)})
    waiting = put(store, task="limited") + put(store, delay=10**9)
    worker.take(5)
    waiting += put(store)
    assert store.run_sync(control.revoke(*waiting))
    assert {state(store, each) for each in waiting} == {"revoked"}
    assert (demand(store).ready, demand(store).delayed, demand(store).held) == (0, 0, {})
    assert Claimer(store).take(5) == []


def test_a_claim_passes_over_more_revoked_tasks_than_one_script_looks_at(store):
    first, *revoked, last = put(store, 1500)
    store.run_sync(control.revoke(*revoked))
    worker = Claimer(store)
    assert demand(store).ready == 2
    claimed = worker.take(5)
    while worker.claim.wake_at:
        claimed += worker.take(5)
    assert (ids(claimed), demand(store).ready) == ([first, last], 0)


def test_a_watcher_is_told_of_a_result(store):
    [task_id], worker = put(store), Claimer(store)
    assert store.run_sync(results.watch("one", [task_id])) == store.run_sync(results.watch("two", [task_id])) == {}
    worker.take(0, succeeded=worker.take(1))
    for inbox in ("one", "two"):
        assert list(store.run_sync(results.watch(inbox, [], wait=60))) == [task_id]
