"""A Beat in code: entries, ticks, and running."""

import asyncio
import os
import socket
from datetime import UTC, datetime, timedelta

import pytest

from gisila import ArgumentError, Beat, BeatEntry, GisilaQueue, NoopBeatLock, NotConfigured, Router, Schedule
from gisila.beat import MirroredBeat
from gisila.store.schedules.schedules import find_schedule, list_schedules, pause_schedule, trigger_schedule
from gisila.store.workers.catalog import KnownTask, publish_catalog
from gisila.times import to_epoch_ms
from testbed.waiting import eventually
from tests.beat.support import TASK, Mirror, OnOddMinutes, at, beating, cron, lose_everything, sent, slots
from tests.support.workers import running


@pytest.fixture
def beat(store):
    return Beat(GisilaQueue(store))


async def firing_ticks(beat, *moments):
    fired = []
    for moment in moments:
        await beat.tick(moment)
        fired += [moment] * len(sent(beat.app.store))
    return fired


def test_the_defaults(app):
    beat = Beat(app)
    assert (beat.tick_interval, beat.lock_ttl) == (timedelta(seconds=1), timedelta(seconds=30))
    assert beat.id == f"{socket.gethostname()}:{os.getpid()}"
    assert beat.namespace == app.namespace


async def test_an_app_from_the_environment_is_not_needed_until_the_first_tick(monkeypatch):
    monkeypatch.delenv("GISILA_REDIS_URL", raising=False)
    beat = Beat(GisilaQueue.from_env())
    beat.schedule("ping", TASK, Schedule.every(1))
    with pytest.raises(NotConfigured):
        await beat.tick()


def test_mistakes_are_refused_when_the_entry_is_registered(app):
    app.task("math.add", lambda a, b: a + b)
    beat = Beat(app)
    entry = BeatEntry("sum", "math.add", Schedule.every(1), [1, 2])
    assert beat.register(entry) is entry
    with pytest.raises(ArgumentError, match="already registered"):
        beat.schedule("sum", TASK, Schedule.every(1))
    with pytest.raises(ArgumentError, match="BeatSchedule"):
        beat.schedule("resource/sum", TASK, Schedule.every(1))
    with pytest.raises(ArgumentError, match=r"math\.add"):
        beat.schedule("short", "math.add", Schedule.every(1), [1])
    with pytest.raises(ArgumentError, match="longer than zero"):
        Beat(app, tick_interval=0)
    with pytest.raises(TypeError, match=r"NoopBeatLock\(\)"):
        Beat(app, lock=NoopBeatLock)
    assert beat.entries == [entry]


async def test_a_tick_sends_the_task_with_its_arguments_and_sets_the_last_run(beat, store):
    entry = beat.schedule("report", TASK, Schedule.every(60), args=[1], kwargs={"region": "eu"}, queue="slow")
    moment = at("09:00:00.123456")
    await beat.tick(moment)
    [message] = sent(store, "slow")
    assert (message.task, message.args, message.kwargs, message.max_retries) == (TASK, [1], {"region": "eu"}, None)
    assert entry.last_run == moment


async def test_a_tick_with_no_time_uses_the_present(beat, store):
    beat.schedule("report", TASK, Schedule.every(3600))
    before = datetime.now(UTC)
    await beat.tick()
    await beat.tick()
    [slot] = slots(store)
    assert before - timedelta(seconds=1) < slot <= datetime.now(UTC)


async def test_queues_are_chosen_as_for_any_call(store):
    app = GisilaQueue(store, router=Router({"mail.*": "routed"}))
    app.task("local", lambda: None, queue="own")
    store.run_sync(publish_catalog("pool", {"remote": KnownTask("published")}))
    beat = Beat(app)
    for task in ("mail.send", "local", "remote", "unheard.of"):
        beat.schedule(task, task, Schedule.every(60))
    await beat.tick(at("09:00"))
    queues = ("routed", "own", "published", "default")
    assert [sent(store, queue)[0].task for queue in queues] == ["mail.send", "local", "remote", "unheard.of"]


async def test_an_interval_fires_on_the_first_tick_and_a_period_after_each_run(beat):
    beat.schedule("report", TASK, Schedule.every(60))
    ticks = map(at, ["09:00", "09:00:59", "09:01:30", "09:02", "09:02:30", "12:00", "12:00:01"])
    assert await firing_ticks(beat, *ticks) == [at("09:00"), at("09:01:30"), at("09:02:30"), at("12:00")]


async def test_a_new_daily_entry_fires_at_once_if_its_time_has_passed(beat):
    beat.schedule("report", TASK, Schedule.daily_at(2, minute=30, tz="UTC"))
    ticks = [at("12:00"), at("23:00"), at("02:29", 1), at("02:30", 1), at("02:31", 1), at("01:00", 3), at("09:00", 3)]
    assert await firing_ticks(beat, *ticks) == [at("12:00"), at("02:30", 1), at("09:00", 3)]


async def test_a_cron_entry_fires_once_per_matching_minute_and_counts_one_that_it_missed(beat, store):
    beat.schedule("report", TASK, cron("*/15 * * * *"))
    ticks = map(at, ["09:00:40", "09:00:50", "09:14", "09:16", "09:30:59"])
    assert await firing_ticks(beat, *ticks) == [at("09:00:40"), at("09:30:59")]
    assert store.run_sync(find_schedule("report")).missed == 1


async def test_a_schedule_with_only_is_due_is_asked_on_every_tick(beat):
    beat.schedule("report", TASK, OnOddMinutes())
    ticks = map(at, ["09:00", "09:01:10", "09:01:20", "09:02", "09:03"])
    assert await firing_ticks(beat, *ticks) == [at("09:01:10"), at("09:03")]
    assert beat.next_due() == at("09:03:01")


async def test_a_subclass_of_a_built_in_schedule_has_the_last_word(beat):
    class NotAtTen(type(cron("@hourly"))):
        def is_due(self, last, now):
            return now.hour != 10 and super().is_due(last, now)

    beat.schedule("report", TASK, NotAtTen("@hourly", "UTC"))
    assert await firing_ticks(beat, at("09:00"), at("10:00"), at("11:00")) == [at("09:00"), at("11:00")]


async def test_an_entry_that_fails_is_logged_and_stops_no_other(beat, store, caplog):
    class Broken(Schedule):
        def is_due(self, last, now):
            raise RuntimeError("no calendar")

    class LikeCelery(Schedule):
        def is_due(self, last, now):
            return False, 60

    beat.schedule("undecided", TASK, Broken())
    beat.schedule("not-due", TASK, LikeCelery())
    beat.schedule("unsendable", TASK, Schedule.every(60)).args.append(object())
    beat.schedule("report", "fine", Schedule.every(60))
    await beat.tick(at("09:00"))
    await beat.tick(at("09:00:01"))
    assert [message.task for message in sent(store)] == ["fine"]
    assert caplog.text.count("undecided could not be evaluated") == 1
    assert "must return True or False" in caplog.text
    assert "no calendar" in caplog.text
    assert "unsendable cannot be sent" in caplog.text


async def test_entries_take_the_options_of_a_resource(beat, store):
    beat.schedule("all", TASK, cron("0 * * * *"), queue="all", catch_up="All", max_retries=2, expires=5)
    beat.schedule("late", TASK, Schedule.every(3600), queue="late", start_at=at("10:10"), starting_deadline=60)
    beat.schedule("off", TASK, Schedule.every(60), suspend=True)
    for moment in ("09:30", "10:10", "12:30"):
        await beat.tick(at(moment))
    assert [(each.slot, each.max_retries, each.expires_in) for each in sent(store, "all")] == [
        (to_epoch_ms(at(hour)), 2, 5000) for hour in ("10:00", "11:00", "12:00")
    ]
    assert (slots(store, "late"), sent(store)) == ([at("10:10")], [])


async def test_jitter_spreads_new_intervals(beat, store):
    for number in range(20):
        beat.schedule(f"report-{number}", TASK, Schedule.every(600), jitter=60)
    fired = await firing_ticks(beat, at("09:00"), at("09:00:30"), at("09:01"))
    assert len(fired) == 20
    assert 0 < fired.count(at("09:00:30")) < 20


async def test_entries_can_be_listed_paused_and_triggered(beat, store):
    clock = Mirror(store)
    clock.set_time(at("09:00"))
    beat.schedule("report", TASK, Schedule.every(60))
    await beat.tick()
    [state] = store.run_sync(list_schedules())
    assert (state.id, state.is_resource, state.description, state.next_run) == (
        "report",
        False,
        "Every 1m",
        at("09:01"),
    )
    assert beat.next_due() == at("09:01")

    sent(store)
    store.run_sync(pause_schedule("report", True))
    task_id = store.run_sync(trigger_schedule("report"))
    clock.set_time(at("09:05"))
    await beat.tick()
    assert [message.id for message in sent(store)] == [task_id]
    store.run_sync(pause_schedule("report", False))
    assert await firing_ticks(beat, at("09:05"), at("09:06")) == [at("09:06")]


async def test_an_entry_that_is_added_later_fires(beat):
    await beat.tick(at("09:00"))
    beat.schedule("report", TASK, Schedule.every(60))
    assert await firing_ticks(beat, at("09:00:01")) == [at("09:00:01")]


async def test_a_beat_remembers_its_last_runs_when_redis_comes_back_empty(beat, store):
    beat.schedule("report", TASK, Schedule.daily_at(2, tz="UTC"))
    await beat.tick(at("02:00"))
    lose_everything(store)
    assert await firing_ticks(beat, at("09:00"), at("02:00", 1)) == [at("02:00", 1)]


async def test_run_fires_until_it_is_stopped(store):
    class Always(Schedule):
        def is_due(self, last, now):
            return True

    beat = Beat(GisilaQueue(store), tick_interval=0.02)
    beat.schedule("interval", TASK, Schedule.every(0.02), queue="interval")
    beat.schedule("custom", TASK, Always(), queue="custom")
    running = asyncio.create_task(beat.run())
    for queue in ("interval", "custom") * 3:
        await eventually(lambda queue=queue: sent(store, queue))
    assert not running.done()
    await beat.stop()
    assert running.done()


async def test_stop_right_after_run_ends_it(beat):
    running = asyncio.create_task(beat.run())
    await beat.stop()
    await asyncio.wait_for(running, 10)


@pytest.mark.parametrize(("namespace", "warns"), [("gisila", True), ("shop", False)])
async def test_run_warns_on_the_default_namespace(namespace, warns, caplog):
    async with beating(Beat(GisilaQueue.memory(namespace))):
        pass
    assert ("default namespace" in caplog.text) == warns


async def test_a_beat_in_code_and_mirrored_schedules_fire_in_one_namespace(app):
    seen = {}
    app.task(TASK, lambda ctx, origin: seen.update({origin: ctx.scheduled_at}))
    beat = Beat(app, id="code")
    beat.schedule("report", TASK, Schedule.every(3600), ["code"])
    mirror = Mirror(app.store)
    first_slot = mirror.apply(Schedule.every(3600), args=["resource"]).next_run
    async with running(app), beating(beat), beating(MirroredBeat(app.store, id="mirrored")):
        await eventually(lambda: len(seen) == 2)
    assert seen["resource"] == first_slot
    with pytest.raises(LookupError, match="write resource/report or code/report"):
        app.store.run_sync(find_schedule("report"))
    assert app.store.run_sync(find_schedule("code/report")).last_run == seen["code"]
