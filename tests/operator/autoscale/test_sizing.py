"""The arithmetic: readings in, pods out."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gisila_operator.autoscale.model import Batch, Need, Policy, Pool, Reading, Reason
from gisila_operator.autoscale.sizer import Cooldown, Sizer


def pool(name="a", queues=("q",), concurrency=16, replicas=0, least=0, most=10, wait=10, cooldown=0, **facts):
    return Pool(name, queues, concurrency, replicas, Policy(least, most, wait, cooldown), **{"startup": 2, **facts})


def fixed(name, replicas, **facts):
    return pool(name, replicas=replicas, **facts)._replace(policy=None)


def waiting(size, run_time, **more):
    return Reading(waiting=(Batch(size, run_time),), **more)


def sizes(pools, **readings):
    return {name: need.replicas for name, need in Sizer().size(0, pools, readings).items()}


def over_time(the_pool, reading_at, seconds):
    """The size at each half second."""
    sizer = Sizer()
    return [sizer.size(tick / 2, [the_pool], {"q": reading_at(tick / 2)})["a"].replicas for tick in range(2 * seconds)]


@pytest.mark.parametrize(
    ("the_pool", "reading", "replicas", "reason"),
    [
        (pool(), Reading(), 0, "No task is waiting, running or due soon"),
        (pool(least=2), Reading(), 2, "Set by spec.autoscale.minReplicas"),
        (pool(is_proven=False), Reading(), 1, "One pod shows that the pod template works"),
        (pool(), waiting(10_000, 0.001), 1, "10,000 tasks of about 1.0ms waiting in q"),
        (pool(), waiting(2, 2.84), 1, "2 tasks of about 2.8s waiting in q"),
        (pool(), waiting(200, 60), 10, "200 tasks of about 1m waiting in q; the pool is at maxReplicas"),
        (pool(most=50), waiting(200, 60), 13, "200 tasks"),
        (pool(), waiting(10_000, None), 1, "10,000 tasks waiting in q"),
        (pool(), waiting(1, 3600), 1, "1 task of about 1h waiting"),
        (pool(), waiting(576, 1), 4, "576 tasks"),  # a slot starts 9 in the 8 s that are left once a pod is up
        (pool(), waiting(576, 1, oldest_wait=5), 6, "576 tasks"),
        (pool(wait=300), waiting(576, 1), 1, "576 tasks"),
        (pool(concurrency=1), Reading(running=1), 1, "1 running in q"),
        (pool(), Reading(upcoming=(Batch(1, None),)), 1, "1 task due soon in q"),
        (pool(), Reading(upcoming=(Batch(64, 60),)), 4, "64 tasks of about 1m due soon"),
        (pool(), Reading(has_gated_work=True), 1, "held by a shared rate limit or a pause"),
        (pool(replicas=1, lost=1), waiting(3, None), 2, "3 tasks waiting"),
        (pool(replicas=1, lost=1), Reading(), 0, "No task"),
    ],
)
def test_size_and_reason(the_pool, reading, replicas, reason):
    need = Sizer().size(0, [the_pool], {"q": reading})["a"]
    assert need.replicas == replicas
    assert reason in need.reason.text


@pytest.mark.parametrize(
    ("pools", "work", "expected"),
    [
        ([pool("a"), pool("b")], 64, {"a": 4, "b": 0}),
        ([pool("a", most=3), pool("b")], 64, {"a": 3, "b": 1}),
        ([pool("a"), pool("b", replicas=3)], 64, {"a": 1, "b": 3}),
        ([pool("a"), pool("b", least=2)], 32, {"a": 0, "b": 2}),
        ([pool("a", most=2), pool("b", concurrency=4)], 64, {"a": 2, "b": 8}),
        ([pool("a"), fixed("b", 3)], 48, {"a": 0}),
        ([pool("a"), fixed("b", 3)], 64, {"a": 1}),
        ([pool("a"), fixed("b", 3, usable=0)], 48, {"a": 3}),
        ([pool("a", replicas=4, usable=1), pool("b")], 64, {"a": 1, "b": 3}),
        ([pool("a", replicas=4, usable=1)], 64, {"a": 4}),
    ],
)
def test_pools_that_share_a_queue_divide_its_work(pools, work, expected):
    assert sizes(pools, q=waiting(work, 60)) == expected


def test_a_pool_has_pods_for_the_sum_of_its_queues_and_lends_its_spare_slots():
    pools = [pool("both", ("own", "shared")), pool("other", ("shared",))]
    assert sizes(pools, own=waiting(20, 60), shared=waiting(12, 60)) == {"both": 2, "other": 0}


def test_the_pool_that_knows_the_task_is_the_one_that_wakes():
    assert sizes([pool("a"), pool("b")], q=waiting(1, 1, able_pools=frozenset("b"))) == {"a": 0, "b": 1}


def test_unmeasured_tasks_that_turn_out_long_start_every_pod():
    found = over_time(pool(), lambda at: waiting(184, None, running=16, oldest_wait=at + 2), 8)
    assert found[:4] == [1] * 4
    assert found[-1] == 10


def test_unmeasured_tasks_that_turn_out_short_keep_to_one_pod():
    def reading(at):
        reported = 2000 * int(at)
        return waiting(10_000 - 2000 * at, 0.001 if reported else None, running=16, runs=reported)

    assert set(over_time(pool(), reading, 5)) == {1}


def test_short_tasks_behind_long_ones_get_one_more_pod():
    assert max(over_time(pool(), lambda at: waiting(10_000, 0.001, running=16, oldest_wait=at), 20)) == 2


@pytest.mark.parametrize("run_time", [None, 0.001, 60])
def test_one_task_behind_long_ones_gets_a_pod_within_the_target(run_time):
    assert over_time(pool(), lambda at: waiting(1, run_time, running=16, oldest_wait=at), 8)[-1] == 2


def test_steady_arrivals_keep_their_pods_with_nothing_waiting():
    assert over_time(pool(), lambda at: Reading(running=40, runs=int(20 * at)), 15)[-1] == 3


def test_a_growing_backlog_gets_pods_for_its_arrivals_as_well():
    growing = over_time(pool(), lambda at: waiting(32 * at, 1, running=16, runs=int(16 * at)), 10)
    standing = over_time(pool(), lambda at: waiting(32 * 9.5, 1, running=16, runs=int(16 * at)), 10)
    assert (standing[-1], growing[-1]) == (4, 6)


def test_one_long_task_never_needs_a_second_pod():
    assert set(over_time(pool(concurrency=1), lambda at: Reading(running=1), 30)) == {1}


@pytest.mark.parametrize(("running", "replicas"), [(5, 1), (16, 2)])
def test_a_shared_limit_adds_a_pod_only_if_it_keeps_every_slot_busy(running, replicas):
    found = over_time(pool(), lambda at: Reading(running=running, runs=int(running * at), has_gated_work=True), 15)
    assert max(found) == replicas


def smoothed(needs, replicas=0, seconds=3):
    cooldown = Cooldown(0, replicas)
    return [cooldown.smooth(at, Need(need, Reason("", "")), seconds).replicas for at, need in enumerate(needs)]


def test_a_pool_grows_at_once_and_shrinks_after_the_cooldown():
    assert smoothed([1, 8, 0, 4, 0, 0, 0, 0]) == [1, 8, 8, 8, 4, 4, 0, 0]
    assert smoothed([0, 0, 0, 0], replicas=8) == [8, 8, 8, 0]


def test_a_size_that_the_cooldown_holds_gives_the_earlier_reason():
    cooldown = Cooldown(0, 0)
    cooldown.smooth(0, Need(2, Reason("Load", "20 running in q")), 60)
    held = cooldown.smooth(1, Need(0, Reason("", "")), 60)
    assert held.reason.text == "Needed within the cooldown: 20 running in q"


def test_a_small_decrease_has_to_last_longer():
    assert smoothed([10] + [9] * 16) == [10] * 15 + [9] * 2


@given(st.lists(st.integers(0, 12), max_size=40))
def test_the_size_covers_every_need_of_the_cooldown_and_no_more_than_was_ever_needed(needs):
    for at, size in enumerate(smoothed(needs)):
        assert max(needs[max(0, at - 2) : at + 1]) <= size <= max(needs[max(0, at - 14) : at + 1])


@given(st.integers(0, 10**6), st.integers(0, 1000), st.none() | st.floats(1e-6, 1e5), st.integers(0, 3))
def test_more_work_never_gives_fewer_pods_and_limits_hold(size, more, run_time, least):
    fewer, greater = (sizes([pool(least=least)], q=waiting(1 + each, run_time))["a"] for each in (size, size + more))
    assert max(1, least) <= fewer <= greater <= 10
