"""A large message's body is stored apart from the queue. It must arrive whole by every way, and leave with its task."""

import pytest
from gisila.settlement import Settlement
from gisila.store.tasks.purge import purge

from gisila import outcomes
from gisila.message import Failure, State, encode
from gisila.store.tasks import browse, control, dead
from gisila.store.tasks.results import inspect_task, watch
from gisila.store.workers.exchange import Gate
from tests.store.actors import START, Claimer, Clock, bodies, command, demand, ids, put

FLAKY = Failure("Flaky", "")


@pytest.fixture(params=[9000, 200_000], ids=["read by the script", "read by the worker"])
def kwargs(request):
    return {"text": 'é"...,"at":1}' * (request.param // 16) + "x" * 1000}


def test_it_keeps_its_place_and_its_stamps(store, kwargs):
    clock = Clock(store)
    sent = [*put(store, kwargs=kwargs), *put(store), *put(store, kwargs=kwargs, delay=500)]
    assert bodies(store) == {sent[0], sent[2]}
    clock.now += 500
    assert demand(store).oldest_wait == 500
    worker = Claimer(store)
    claimed = worker.take(10)
    assert [(each.message.id, each.message.kwargs, each.message.at, each.message.due) for each in claimed] == [
        (sent[0], kwargs, START, 0),
        (sent[1], {}, START, 0),
        (sent[2], kwargs, START, START + 500),
    ]
    assert {each.raw for each in worker.take(10, resend=True)} == {each.raw for each in claimed}
    worker.take(0, succeeded=claimed[:2], settlements=[outcomes.succeeded(claimed[2], b"7", 0)])
    assert not bodies(store)


def _fail_and_replay(worker, claimed):
    settlement = outcomes.unsuccessful(claimed, State.FAILURE, FLAKY, 0, 0)
    settlement.dead_letter = outcomes.dead_letter(claimed.message.id, "t", "q", claimed.raw, "failed", FLAKY, START)
    worker.settle(settlement)
    assert not bodies(worker.store)
    assert worker.store.run_sync(dead.replay([claimed.message.id])) == 1


def _keep_and_crash(worker, claimed):
    claimed.message.note = "kept"
    worker.settle(Settlement(claimed.message.id, "q", keep=encode(claimed.message).decode()))
    assert worker.store.run_sync(inspect_task(claimed.message.id)).message == claimed.message
    worker.recover(only_if_expired=False)


WAYS_BACK = {
    "returned": (lambda worker, claimed: worker.settle(outcomes.returned(claimed)), (0, 1)),
    "retried": (lambda worker, claimed: worker.settle(outcomes.retried(claimed, FLAKY, 0)), (1, 1)),
    "seized": (lambda worker, _: worker.recover(only_if_expired=False), (0, 2)),
    "kept, then seized": (_keep_and_crash, (0, 2)),
    "replayed": (_fail_and_replay, (0, 1)),
}


@pytest.mark.parametrize("way", WAYS_BACK)
def test_it_comes_back_whole(store, kwargs, way):
    send_back, counts = WAYS_BACK[way]
    clock, first, second = Clock(store), Claimer(store), Claimer(store)
    put(store, kwargs=kwargs)
    send_back(first, *first.take(1))
    clock.now += 70
    assert demand(store).oldest_wait == 70
    [again] = second.take(1)
    assert (again.message.kwargs, (again.message.retries, again.message.deliveries)) == (kwargs, counts)
    second.take(0, succeeded=[again])
    assert not bodies(store)


@pytest.mark.parametrize("way", ["seized", "returned"])
def test_one_that_comes_back_small_leaves_no_body(store, way):
    worker, [task_id] = Claimer(store), put(store, note="x" * 9000)
    [claimed] = worker.take(1)
    assert bodies(store) == {task_id}
    if way == "seized":
        worker.recover(only_if_expired=False)
    else:
        claimed.message.note = ""
        worker.settle(Settlement(task_id, "q", keep=encode(claimed.message).decode(), returns=True))
    assert (bodies(store), ids(Claimer(store).take(1))) == (set(), [task_id])


def test_it_can_be_held_looked_at_revoked_and_purged(store, kwargs):
    run, worker = store.run_sync, Claimer(store, gates={"t": Gate(permits=0)})
    held, revoked = put(store, 2, kwargs=kwargs)
    assert worker.take(2) == []
    [ready], [delayed] = put(store, kwargs=kwargs), put(store, kwargs=kwargs, delay=60_000)
    assert [run(inspect_task(each)).message.kwargs for each in (held, delayed)] == [kwargs, kwargs]
    assert encode(kwargs) in run(browse.find_ready(ready))[1]
    for [shown] in run(browse.next_waiting(["q"], 5, 5))["q"]:
        assert ('"kwargs":{"text":"é' in shown.text, shown.is_whole, bool(shown.due)) == (True, False, True)
    run(control.revoke(revoked))
    assert run(purge("q")) == 4
    assert not bodies(store)


def test_a_claim_takes_a_few_megabytes_and_leaves_the_rest_in_order(store):
    sent = [each for size in [1, *[1_500_000] * 4, 1, 1] for each in put(store, kwargs={"text": "x" * size})]
    worker = Claimer(store)
    assert [ids(worker.take(100)), ids(worker.take(100))] == [sent[:4], sent[4:]]


def test_large_results_are_read_a_few_megabytes_at_a_time(store):
    worker, sent = Claimer(store), put(store, 6)
    values = [encode("x" * 1_500_000)] * 5 + [b"1"]
    worker.settle(*map(outcomes.succeeded, worker.take(6), values, [60_000] * 6))
    reply = store.run_sync(watch("inbox", sent))
    assert [bool(reply[each]) for each in sent] == [True, True, True, False, False, True]
    assert store.run_sync(watch("inbox", [])) == {}


def test_an_ack_of_a_claim_that_redis_lost_leaves_the_body_for_the_rerun(store, kwargs):
    put(store, kwargs=kwargs)
    worker, [ticket] = Claimer(store), command(store, "LRANGE", "ready:q", 0, -1)
    claimed = worker.take(1)
    command(store, "DEL", f"claimed:{worker.id}|q")
    command(store, "LPUSH", "ready:q", ticket)
    assert [each.raw for each in worker.take(1, succeeded=claimed)] == [claimed[0].raw]
