"""Ids that callers choose, and use again."""

import pytest

from gisila.protocol import transitions
from gisila.protocol.ids import new_task_id
from gisila.protocol.message import Payload, encode
from gisila.protocol.transitions import Destination
from gisila.protocol.workflow import Step, messages_of
from gisila.store.tasks import control, dead
from gisila.store.tasks.enqueue import Delivery
from gisila.store.tasks.results import inspect_task
from tests.store.actors import FAILURE, Claimer, demand, ids, outgoing, payloads, put, send, state


def succeed(worker, count=1):
    worker.apply(*(transitions.succeeded(each, b"7", 60_000) for each in worker.take(count)))


def test_an_id_that_is_twice_in_one_batch_is_one_task(store):
    messages = [outgoing([0], task_id="a"), outgoing([1], "other", task_id="a"), outgoing([2], task_id="a")]
    assert store.run_sync(Delivery(messages).send()) == {1: "a", 2: "a"}
    assert [each.message.args for each in Claimer(store, ["q", "other"]).take(5)] == [[0]]


@pytest.mark.parametrize("want", [1, 2, 10])
def test_an_id_that_was_revoked_and_used_again_many_times_is_claimed_once(store, want):
    others = put(store)
    for number in range(3):
        store.run_sync(control.revoke("a"))
        send(store, outgoing([number], task_id="a"))
        others += put(store)
    worker, claimed = Claimer(store), []
    while more := worker.take(want):
        claimed += more
        assert demand(store).ready == 5 - len(claimed)
    assert sorted(ids(claimed)) == sorted([*others, "a"])
    assert [each.message.args for each in claimed if each.message.id == "a"] == [[2]]


@pytest.mark.parametrize("ending", ["success", "failure"])
@pytest.mark.parametrize("is_duplicate_too", [False, True])
def test_the_id_of_a_duplicate_does_not_lead_to_a_later_task_with_the_same_id(store, ending, is_duplicate_too):
    worker = Claimer(store)
    assert [send(store, outgoing([], task_id=each, dedupe="k")) for each in "ab"] == ["a", "a"]
    succeed(worker) if ending == "success" else worker.fail(worker.take(1))
    assert state(store, "b") == ending
    for each in "ca" if is_duplicate_too else "a":
        send(store, outgoing([], task_id=each, dedupe="k"))
    found = store.run_sync(inspect_task("b"))
    assert (found.id, found.message, found.result) == ("b", None, None)
    assert (store.run_sync(control.revoke("b")), demand(store).ready) == (False, 1)


def test_the_id_of_a_duplicate_is_free_once_its_task_has_failed(store):
    worker = Claimer(store)
    assert [send(store, outgoing([], task_id=each, dedupe="k")) for each in "ab"] == ["a", "a"]
    worker.fail(worker.take(1))
    assert send(store, outgoing([], task_id="b")) == "b"
    assert (state(store, "a"), ids(worker.take(2))) == ("failure", ["b"])


def test_a_step_still_shows_why_it_failed_when_the_id_of_that_letter_is_used_again(store):
    first, second = (Step(new_task_id(), "t", "q", encode(Payload([])), {}, 0, False) for _ in range(2))
    store.run_sync(Delivery(messages_of([first, second], Destination("q", "t"))).send())
    worker = Claimer(store)
    worker.fail(worker.take(1))
    send(store, outgoing([], "other", task_id=first.id))
    assert store.run_sync(inspect_task(second.id)).result.error == FAILURE
    store.run_sync(dead.replay(store.run_sync(dead.read_index()).ids))
    succeed(worker)
    assert ids(worker.take(5)) == [second.id]


def test_an_id_that_is_used_again_has_nothing_of_its_earlier_task(store):
    worker = Claimer(store)
    send(store, outgoing(["x" * 9000], task_id="a"))
    claimed = worker.take(1)
    store.run_sync(control.revoke("a"))
    worker.take(0, succeeded=claimed)
    send(store, outgoing([], task_id="a"))
    assert (state(store, "a"), payloads(store)) == ("pending", set())
    assert (ids(worker.take(1)), worker.renew().revoked) == (["a"], [])
