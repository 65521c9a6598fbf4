"""What each field of a BeatSchedule does, from the mirrored entry to the message."""

from datetime import timedelta

import pytest

from gisila import Schedule
from gisila.store.schedules.mirror import remove_schedule, suspend_schedules
from gisila.store.schedules.schedules import pause_schedule, upcoming_runs
from tests.beat.support import TASK, at, client_of, cron, sent, slots


async def test_an_interval_fires_at_creation_and_each_period_after(rig):
    assert rig.apply(Schedule.every(30)).next_run == at("09:00")
    assert await rig.tick(at("09:00:07")) == [at("09:00")]
    assert await rig.tick(at("09:00:29.999")) == []
    assert await rig.tick(at("09:00:30")) == [at("09:00:30")]
    assert (rig.state().last_run, rig.state().next_run) == (at("09:00:30"), at("09:01"))


async def test_a_nightly_job_applied_by_day_waits_for_the_night(rig):
    state = rig.apply(Schedule.daily_at(2, 30, "Europe/Berlin"))
    assert (state.description, state.next_run) == ("At 02:30 every day (Europe/Berlin)", at("01:30", 1))
    assert await rig.tick() == []
    assert await rig.tick(at("01:30", 1)) == [at("01:30", 1)]


async def test_a_start_in_the_past_sets_the_rhythm_and_owes_nothing(rig):
    rig.apply(Schedule.every(3600), start_at=at("00:20", -30), catch_up="All")
    assert await rig.tick(at("09:19")) == []
    assert await rig.tick(at("09:20")) == [at("09:20")]
    assert rig.state().missed == 0


async def test_no_slot_comes_before_the_start(rig):
    assert rig.apply(cron("0 * * * *"), start_at=at("11:30")).next_run == at("12:00")
    assert await rig.tick(at("12:00")) == [at("12:00")]


async def test_a_run_carries_the_options_and_its_arguments_unchanged(rig):
    args, kwargs = [2**62 + 1, 0.1 + 0.2, [], {}], {"note": 'two\nlines, "ü" \\ /'}
    rig.apply(Schedule.every(60), args=args, kwargs=kwargs, queue="slow", max_retries=4, expires=90)
    await rig.fire()
    [message] = sent(rig.store, "slow")
    assert (message.task, message.args, message.kwargs) == (TASK, args, kwargs)
    assert (message.schedule, message.max_retries, message.expiry - message.slot) == ("resource/report", 4, 90_000)


async def test_without_options_the_task_keeps_its_own(rig):
    rig.apply(Schedule.every(60))
    await rig.fire()
    [message] = sent(rig.store)
    assert (message.max_retries, message.expiry, message.dedupe) == (None, None, None)


async def test_the_last_run_is_kept_under_the_resource_name(rig):
    rig.apply(Schedule.every(60))
    await rig.fire()
    prefix = f"{{{rig.store.namespace}}}"
    with client_of(rig.store) as client:
        assert client.hgetall(f"{prefix}:beat:lastrun") == {b"resource/report": b"2097-01-07T09:00:00Z"}
        assert client.get(f"{prefix}:beat:lock:resources") == b"first"


@pytest.mark.parametrize(("policy", "runs", "missed"), [("Latest", [at("10:00")], 0), ("Skip", [], 1)])
async def test_an_outage_across_a_slot_gives_a_late_run_or_a_counted_miss(rig, policy, runs, missed):
    rig.apply(cron("0 10 * * *"), catch_up=policy)
    await rig.fire(at("09:59:50"))
    assert await rig.tick(at("10:01:10")) == runs
    state = rig.state()
    assert (state.missed, state.next_run) == (missed, at("10:00", 1))
    assert [(run.state, run.slot) for run in state.history] == [("missed", at("10:00"))] * missed


@pytest.mark.parametrize(("policy", "late_runs"), [("Skip", 0), ("Latest", 1), ("All", 100)])
async def test_three_days_down_are_caught_up_by_policy_and_then_it_runs_as_usual(rig, policy, late_runs):
    rig.apply(cron("* * * * *"), catch_up=policy)
    await rig.tick()
    await rig.restart()
    *late, on_time = await rig.tick(at("09:00:30", 3))
    assert late == [at("09:00", 3) - timedelta(minutes=n) for n in range(late_runs, 0, -1)]
    assert on_time == at("09:00", 3)
    assert rig.state().missed == 3 * 24 * 60 - 1 - late_runs
    assert await rig.tick(at("09:01", 3)) == [at("09:01", 3)]


async def test_a_backlog_too_big_for_one_script_arrives_whole(rig):
    rig.apply(Schedule.every(1), args=["x" * 100_000])
    assert await rig.tick(at("09:00:24")) == [at(f"09:00:{second:02}") for second in range(25)]


async def test_a_slot_past_its_deadline_is_missed(rig):
    rig.apply(cron("0 10,11 * * *"), starting_deadline=20)
    assert await rig.tick(at("10:00:21")) == []
    assert await rig.tick(at("11:00:20")) == [at("11:00")]
    assert rig.state().missed == 1


async def test_jitter_moves_every_run_by_the_same_offset(rig):
    first = rig.apply(cron("0 10 * * *"), jitter=1800).next_run
    assert at("10:00") <= first < at("10:30")
    assert await rig.tick(first - timedelta(milliseconds=1)) == []
    assert await rig.tick(first) == [at("10:00")]
    await rig.restart()
    await rig.fire()
    assert rig.state().next_run == first + timedelta(days=1)


async def test_restarts_do_not_disturb_the_rhythm(rig):
    rig.apply(Schedule.every(60))
    for seconds in range(0, 181, 20):
        await rig.restart()
        await rig.fire(at("09:00") + timedelta(seconds=seconds))
    assert slots(rig.store) == [at("09:00"), at("09:01"), at("09:02"), at("09:03")]


async def test_a_new_time_never_fires_for_a_slot_that_has_passed(rig):
    rig.apply(cron("51 11 * * *"))
    assert await rig.tick(at("11:51")) == [at("11:51")]
    rig.set_time(at("10:00", 1))
    assert rig.apply(cron("51 14 * * *"), generation=2).next_run == at("14:51", 1)
    assert await rig.tick() == await rig.tick(at("11:51", 1)) == []
    assert await rig.tick(at("14:51", 1)) == [at("14:51", 1)]
    assert rig.state().missed == 0


async def test_an_edit_that_leaves_the_slots_alone_keeps_a_run_that_is_owed(rig):
    rig.apply(cron("0 10 * * *"), args=["old"])
    await rig.fire()
    rig.set_time(at("10:05"))
    rig.apply(cron("0 10 * * *"), args=["new"], generation=2)
    await rig.fire()
    assert [message.args for message in sent(rig.store)] == [["new"]]


HOLDS = {
    "its own suspend": lambda rig, held, n: rig.apply(cron("0 * * * *"), catch_up="All", suspend=held, generation=n),
    "the queue's suspend": lambda rig, held, n: rig.store.run_sync(suspend_schedules(held, "queue", n)),
    "a pause": lambda rig, held, n: rig.store.run_sync(pause_schedule("resource/report", held)),
}


@pytest.mark.parametrize("beat_sees_it", [True, False])
@pytest.mark.parametrize("hold", HOLDS)
async def test_slots_that_pass_while_held_are_neither_run_nor_missed(rig, hold, beat_sees_it):
    rig.apply(cron("0 * * * *"), catch_up="All")
    await rig.tick(at("09:30"))
    HOLDS[hold](rig, True, 2)
    if beat_sees_it:
        assert await rig.tick(at("10:00")) == []
    state = rig.state()
    assert (state.next_run, state.paused, state.suspended) == (None, hold == "a pause", hold != "a pause")
    assert rig.store.run_sync(upcoming_runs(2**50, 10)) == []

    rig.set_time(at("12:00:30"))
    HOLDS[hold](rig, False, 3)
    assert await rig.tick() == []
    assert (rig.state().next_run, rig.state().missed) == (at("13:00"), 0)
    assert await rig.tick(at("13:00")) == [at("13:00")]


async def test_a_pause_outlasts_edits_and_replacement(rig):
    rig.apply(Schedule.every(60))
    assert rig.store.run_sync(pause_schedule("resource/report", True))
    assert not rig.store.run_sync(pause_schedule("resource/report", True))
    assert rig.apply(Schedule.every(30), generation=2).paused
    rig.store.run_sync(remove_schedule("report", "uid-report", 2))
    assert rig.apply(Schedule.every(30), uid="another").paused
    assert await rig.tick(at("09:05")) == []


async def test_a_removed_schedule_stops(rig):
    rig.apply(Schedule.every(60))
    await rig.tick()
    rig.store.run_sync(remove_schedule("report", "uid-report", 1))
    assert await rig.tick(at("09:01")) == []


async def test_a_slot_with_no_known_route_is_late_and_not_misrouted(rig):
    rig.apply(cron("30 9 * * *"), task="new.task")
    assert await rig.tick(at("09:30")) == await rig.tick(at("09:35")) == []
    assert rig.state().waiting_for_route
    assert [(run.task, run.queue) for run in rig.store.run_sync(upcoming_runs(2**50, 10))] == [("new.task", None)]
    rig.publish_route("new.task", "special")
    await rig.fire()
    assert slots(rig.store, "special") == [at("09:30")]
    assert not rig.state().waiting_for_route


async def test_a_definition_that_cannot_be_read_stops_no_other(rig, caplog):
    rig.apply(Schedule.every(60), "broken")
    rig.apply(Schedule.every(60))
    with client_of(rig.store) as client:
        client.hset(f"{{{rig.store.namespace}}}:beat:entries", "resource/broken", "{")
    assert await rig.tick() == [at("09:00")]
    assert "resource/broken cannot be read" in caplog.text
