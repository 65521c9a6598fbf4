import pytest

from gisila.errors import LeaseLost
from gisila.protocol import transitions
from gisila.store.tasks import control
from gisila.store.workers import leases
from tests.store.actors import Claimer, Clock, demand, ids, put, state


def test_a_lease_can_be_taken_only_once_it_has_run_out(store):
    clock = Clock(store)
    sent = put(store, 3)
    dead, survivor = Claimer(store), Claimer(store)
    dead.take(2)
    clock.now += 999
    assert (survivor.renew().expired, dead.recover()) == ({}, 0)
    clock.now += 1
    assert (survivor.renew().expired, demand(store).orphaned) == ({dead.id: 1000}, 2)
    assert (dead.recover(), dead.recover()) == (2, 0)
    *redelivered, last = survivor.take(3)
    assert (sorted(ids(redelivered)), last.message.id) == (sorted(sent[:2]), sent[2])
    assert {(each.message.deliveries, each.message.crashes, each.message.note) for each in redelivered} == {
        (2, 1, "gone")
    }
    assert [each.id for each in store.run_sync(leases.list_workers())] == [survivor.id]


def test_a_lease_that_ran_out_but_was_not_taken_still_holds(store):
    clock = Clock(store)
    [task_id], worker = put(store), Claimer(store)
    claimed = worker.take(1)
    clock.now += 60_000
    worker.take(0, succeeded=claimed)
    assert state(store, task_id) == "success"


def test_a_worker_whose_lease_was_taken_can_neither_finish_nor_claim_nor_renew(store):
    [task_id], worker = put(store), Claimer(store)
    claimed = worker.take(1)
    worker.recover(only_if_expired=False)
    with pytest.raises(LeaseLost):
        worker.take(1, succeeded=claimed)
    with pytest.raises(LeaseLost):
        worker.renew()
    assert (state(store, task_id), demand(store).ready) == ("pending", 1)


def test_handing_back_is_no_crash(store):
    put(store, 1200)
    worker = Claimer(store)
    worker.take(1000), worker.take(1000)
    assert worker.recover(only_if_expired=False, is_crash=False) == 1200
    assert {(each.message.deliveries, each.message.crashes) for each in Claimer(store).take(1000)} == {(2, 0)}


def test_a_transition_for_a_message_that_is_not_held_does_nothing(store):
    put(store)
    holder, other = Claimer(store), Claimer(store)
    [claimed] = holder.take(1)
    other.apply(transitions.returned(claimed))
    assert demand(store).ready == 0


def test_retirement_stops_claims_until_it_lapses(store):
    clock = Clock(store)
    put(store, 2)
    worker = Claimer(store)
    worker.take(1)
    assert store.run_sync(leases.retire(worker.id, 500)) == 1
    assert (worker.take(1), worker.claim.retired) == ([], True)
    clock.now += 500
    assert len(worker.take(1)) == 1
    assert store.run_sync(leases.retire("nobody", 500)) is None


def test_a_renewal_reports_revocations_and_counts_each_report_once(store):
    sent, worker = put(store, 2), Claimer(store)
    worker.take(2)
    store.run_sync(control.revoke(sent[1]))
    for number in (1, 1, 2):
        assert worker.renew(number, {"q": {"runs": 5}}).revoked == sent[1:]
    assert demand(store).counters.runs == 10
