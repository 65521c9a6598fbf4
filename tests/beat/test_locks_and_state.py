"""The locks and state stores of a Beat in code: Redis's, none, and a user's own."""

import asyncio
import time
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from gisila import (
    Beat,
    BeatLock,
    BeatStateStore,
    GisilaQueue,
    NoopBeatLock,
    NoopBeatStateStore,
    RedisBeatLock,
    RedisBeatStateStore,
    Schedule,
)
from gisila.beat import backends, leader
from gisila.store.schedules.schedules import list_schedules
from testbed.waiting import eventually
from tests.beat.support import TASK, OnOddMinutes, at, beating, cron, sent, slots
from tests.support.workers import running

MINUTE = timedelta(minutes=1)


class OwnLock(BeatLock):
    def __init__(self):
        self.is_free = True
        self.calls = []

    async def acquire(self, owner, ttl):
        self.calls.append(("acquire", owner, ttl))
        return self.is_free

    async def release(self, owner):
        self.calls.append(("release", owner))

    async def close(self):
        self.calls.append(("close",))


class OwnStateStore(BeatStateStore):
    def __init__(self, **times):
        self.times = times
        self.reads = 0
        self.is_closed = False

    async def get_last_run(self, entry_name):
        self.reads += 1
        return self.times.get(entry_name)

    async def set_last_run(self, entry_name, at):
        self.times[entry_name] = at

    async def close(self):
        self.is_closed = True


def beat_of(app, schedule=None, name="report", **options):
    beat = Beat(app, **options)
    beat.schedule(name, TASK, schedule or Schedule.every(60))
    return beat


def test_an_app_on_redis_brings_its_lock_and_state_store_and_one_in_memory_none(app):
    assert (type(Beat(app).lock), type(Beat(app).state_store)) == (RedisBeatLock, RedisBeatStateStore)
    beat = Beat(GisilaQueue.memory())
    assert (type(beat.lock), type(beat.state_store)) == (NoopBeatLock, NoopBeatStateStore)


def test_a_lock_or_state_store_in_another_namespace_is_refused(app, redis_url):
    with pytest.raises(ValueError, match="its lock's is 'other'"):
        Beat(app, lock=RedisBeatLock(redis_url, prefix="other"))
    with pytest.raises(ValueError, match="its state store's is 'other'"):
        Beat(app, state_store=RedisBeatStateStore(redis_url, prefix="other"))
    assert Beat(app, lock=RedisBeatLock(redis_url, prefix=app.namespace)).namespace == app.namespace


async def test_the_noop_lock_and_state_store():
    lock, state_store = NoopBeatLock(), NoopBeatStateStore()
    assert [await lock.acquire(owner, MINUTE) for owner in "ab"] == [True, True]
    await state_store.set_last_run("report", at("09:00"))
    assert await state_store.get_last_run("report") is None


async def test_only_its_owner_renews_or_releases_the_redis_lock(redis_url, raw_redis, namespace):
    lock = RedisBeatLock(host="127.0.0.1", port=urlsplit(redis_url).port, options={"db": 0}, prefix=namespace)
    key = f"{{{namespace}}}:beat:lock"
    assert await lock.acquire("a", MINUTE)
    assert not await lock.acquire("b", 9 * MINUTE)
    await lock.release("b")
    assert raw_redis.get(key) == b"a"
    assert 0 < raw_redis.pttl(key) <= 60_000
    assert await lock.acquire("a", 5 * MINUTE)
    assert raw_redis.pttl(key) > 60_000
    await lock.release("a")
    assert await lock.acquire("b", MINUTE)
    await lock.close()


async def test_the_redis_state_store_is_a_hash_of_utc_times(redis_url, raw_redis, namespace):
    state_store = RedisBeatStateStore(redis_url, prefix=namespace)
    assert await state_store.get_last_run("report") is None
    await state_store.set_last_run("report", at("09:00").astimezone(Schedule.daily_at(0, tz="Asia/Tokyo").zone))
    assert raw_redis.hgetall(f"{{{namespace}}}:beat:lastrun") == {b"report": b"2097-01-07T09:00:00Z"}
    assert await state_store.get_last_run("report") == at("09:00")
    await state_store.close()


async def test_a_stored_last_run_is_honoured_and_replaced(app):
    beat = beat_of(app)
    await beat.state_store.set_last_run("report", at("09:00"))
    await beat.tick(at("09:00:30"))
    assert (sent(app.store), beat.entries[0].last_run) == ([], at("09:00"))
    await beat.tick(at("09:01:10"))
    assert len(sent(app.store)) == 1
    assert await beat.state_store.get_last_run("report") == at("09:01:10")


async def test_a_standby_fires_nothing_until_the_leader_stops(app):
    leader, standby = beat_of(app, id="a"), beat_of(app, id="b")
    await leader.tick(at("09:00"))
    await standby.tick(at("09:01"))
    await standby.stop()  # does not free a lock that it never held
    await standby.tick(at("09:01"))
    assert slots(app.store) == [at("09:00")]
    await leader.stop()
    await standby.tick(at("09:00:30"))
    await standby.tick(at("09:01"))
    assert slots(app.store) == [at("09:01")]


async def test_a_dead_leader_is_replaced_when_its_lock_lapses(app):
    await beat_of(app, id="a", lock_ttl=0.2).tick(at("09:00"))
    sent(app.store)
    standby = beat_of(app, id="b")

    async def fires():
        await standby.tick(at("09:01"))
        return slots(app.store)

    assert await eventually(fires) == [at("09:01")]


@pytest.mark.parametrize(
    "schedule", [Schedule.every(60), cron("* * * * *"), OnOddMinutes()], ids=lambda each: type(each).__name__
)
async def test_a_beat_killed_just_after_firing_does_not_fire_again(app, schedule):
    await beat_of(app, schedule).tick(at("09:01"))
    await beat_of(app, schedule).tick(at("09:01:20"))
    assert slots(app.store) == [at("09:01")]


async def test_restarts_keep_runs_one_interval_apart(app):
    for seconds in range(0, 181, 20):
        beat = beat_of(app)
        await beat.tick(at("09:00") + timedelta(seconds=seconds))
        await beat.stop()
    assert slots(app.store) == [at("09:00"), at("09:01"), at("09:02"), at("09:03")]


@pytest.mark.parametrize("schedule", [cron("* * * * *"), OnOddMinutes()], ids=lambda each: type(each).__name__)
async def test_beats_with_no_lock_still_fire_once_through_the_redis_state_store(app, schedule):
    beats = [beat_of(app, schedule, lock=NoopBeatLock()) for _ in range(3)]
    for moment in ("09:01", "09:01:30", "09:03"):
        await asyncio.gather(*[beat.tick(at(moment)) for beat in beats])
    assert slots(app.store) == [at("09:01"), at("09:03")]


async def test_without_a_state_store_a_restart_fires_an_interval_at_once(app):
    for moment in ("09:00", "09:00:10"):
        await beat_of(app, state_store=NoopBeatStateStore()).tick(at(moment))
    assert slots(app.store) == [at("09:00"), at("09:00:10")]


async def test_a_new_release_drops_old_entries_and_does_not_fire_for_a_new_time_that_has_passed(app):
    old = beat_of(app, cron("51 11 * * *"))
    old.schedule("dropped", TASK, cron("0 0 * * *"))
    await old.tick(at("11:51"))
    await beat_of(app, cron("51 14 * * *")).tick(at("10:00", 1))
    assert slots(app.store) == [at("11:51")]
    [state] = app.store.run_sync(list_schedules())
    assert (state.name, state.missed, state.next_run) == ("report", 0, at("14:51", 1))


async def test_own_lock_is_renewed_on_every_tick_then_released_and_closed(store):
    lock, state_store = OwnLock(), OwnStateStore()
    beat = beat_of(GisilaQueue(store), lock=lock, state_store=state_store, id="me", lock_ttl=60)
    await beat.tick(at("09:00"))
    await beat.tick(at("09:00:01"))
    await beat.stop()
    assert lock.calls == [("acquire", "me", MINUTE), ("acquire", "me", MINUTE), ("release", "me"), ("close",)]
    assert (state_store.times, state_store.is_closed) == ({"report": at("09:00")}, True)
    assert (await beat.app.send(TASK)).id  # the app is still open


async def test_the_lead_is_kept_while_a_state_store_takes_longer_than_the_lock_lasts(app, monkeypatch):
    class SlowStateStore(OwnStateStore):
        """Each call takes a second of the beat's time."""

        seconds = 0

        async def get_last_run(self, entry_name):
            self.seconds += 1
            return await super().get_last_run(entry_name)

        async def set_last_run(self, entry_name, at):
            self.seconds += 1
            await super().set_last_run(entry_name, at)

    state_store = SlowStateStore()
    monkeypatch.setattr(leader, "time", SimpleNamespace(monotonic=lambda: state_store.seconds))
    beat = Beat(app, state_store=state_store, lock_ttl=30)
    for number in range(500):
        beat.schedule(f"report-{number}", TASK, Schedule.every(60))
    for moment in ("09:00", "09:01"):
        await beat.tick(at(moment))
        assert slots(app.store) == [at(moment)] * 500
    assert (state_store.reads, beat.is_leader, beat.why_not_live()) == (500, True, None)


async def test_own_state_store_is_read_at_first_and_whenever_the_lead_is_regained(store):
    lock, state_store = OwnLock(), OwnStateStore(report=at("09:00"))
    beat = beat_of(GisilaQueue(store), lock=lock, state_store=state_store)
    await beat.tick(at("09:00:10"))
    await beat.tick(at("09:00:20"))
    assert state_store.reads == 1

    lock.is_free = False
    await beat.tick(at("09:01"))
    state_store.times["report"] = at("09:01")  # by the other leader
    lock.is_free = True
    await beat.tick(at("09:01:30"))
    await beat.tick(at("09:02"))
    assert (slots(store), state_store.reads) == ([at("09:02")], 2)


class Forgetful(OwnStateStore):
    async def set_last_run(self, entry_name, at):
        raise OSError("disk full")


@pytest.mark.parametrize("policy", ["Forbid", "Replace"])
async def test_a_repeated_slot_whose_run_is_a_dead_letter_blocks_no_later_slot(store, policy):
    app = GisilaQueue(store)
    app.task(TASK, lambda: 1 / 0)

    def forgetful():
        beat = Beat(app, state_store=Forgetful(), id="beat")
        beat.schedule("report", TASK, cron("0 9 * * *"), concurrency_policy=policy)
        return beat

    await forgetful().tick(at("09:00"))
    async with running(app):
        await eventually(app.dead_letters_sync)
    beat = forgetful()
    await beat.tick(at("09:00:20"))
    await beat.tick(at("09:00", day=1))
    assert (slots(store), len(await app.dead_letters())) == ([at("09:00", day=1)], 1)


async def test_own_state_store_that_fails_repeats_a_run_rather_than_losing_it(store, caplog):
    app = GisilaQueue(store)
    beat = beat_of(app, cron("0 9 * * *"), state_store=Forgetful())
    await beat.tick(at("09:00"))
    await beat.tick(at("09:00:10"))
    assert len(sent(store)) == 1
    assert "disk full" in caplog.text
    await beat_of(app, cron("0 9 * * *"), state_store=Forgetful()).tick(at("09:00:20"))
    assert len(sent(store)) == 1


@pytest.mark.parametrize(
    ("catch_up", "starts", "runs", "missed"),
    [
        (None, [("0 * * * *", time) for time in ("09:00", "12:30", "12:31", "12:32")], ["09:00"], 3),
        ("Latest", [("0 10 * * *", "09:00"), ("0 10 * * *", "10:05")], ["10:00"], 0),
        ("Latest", [("0 10 * * *", "10:00"), ("0 11 * * *", "15:00")], ["10:00"], 0),
    ],
    ids=["a miss is counted once", "a first slot stays owed", "a new time that has passed does not fire"],
)
async def test_with_an_own_state_store_a_restart_keeps_the_place(app, catch_up, starts, runs, missed):
    state_store = OwnStateStore()
    for expression, moment in starts:
        beat = Beat(app, state_store=state_store)
        beat.schedule("report", TASK, cron(expression), catch_up=catch_up)
        await beat.tick(at(moment))
        await beat.stop()
    [state] = app.store.run_sync(list_schedules())
    assert (slots(app.store), state.missed, state.last_run) == (list(map(at, runs)), missed, at(runs[-1]))


async def test_an_own_lock_or_state_store_that_hangs_or_is_not_async_is_named(app, monkeypatch):
    class Stuck(OwnLock, OwnStateStore):
        async def acquire(self, *arguments):
            await asyncio.Event().wait()

        get_last_run = acquire

    class Plain(OwnLock):
        def acquire(self, owner, ttl):
            return True

    monkeypatch.setattr(backends, "BACKEND_TIMEOUT_SECONDS", 0.01)
    for options, problem in (
        ({"lock": Stuck()}, "Stuck.acquire did not return within"),
        ({"state_store": Stuck()}, "did not return within"),
        ({"lock": Plain()}, "Plain.acquire must be defined with async def"),
    ):
        async with beating(beat_of(app, **options)) as beat:
            await eventually(lambda beat=beat, problem=problem: problem in beat.why_not_ready())


async def test_a_standby_warns_of_its_entries_that_the_leader_lacks(app, caplog):
    await beat_of(app, id="leader").tick()
    standby = beat_of(app, id="standby", tick_interval=0.01)
    standby.schedule("cleanup", TASK, Schedule.every(60))
    async with beating(standby):
        await eventually(lambda: "nothing fires cleanup: the leading beat has other entries" in caplog.text)


async def test_a_long_tick_keeps_renewing_the_lock():
    class Slow(Schedule):
        def is_due(self, last, now):
            time.sleep(0.05)
            return False

    lock = OwnLock()
    beat = Beat(GisilaQueue.memory(), lock=lock, lock_ttl=0.5)
    for number in range(8):
        beat.schedule(f"slow-{number}", TASK, Slow())
    await beat.tick()
    assert len(lock.calls) > 1


async def test_a_tick_does_nothing_while_another_runs(store):
    entered, leave = asyncio.Event(), asyncio.Event()

    class Slow(OwnLock):
        async def acquire(self, owner, ttl):
            entered.set()
            return await leave.wait()

    beat = beat_of(GisilaQueue(store), lock=Slow())
    first = asyncio.create_task(beat.tick(at("09:00")))
    await entered.wait()
    await beat.tick(at("09:05"))
    leave.set()
    await first
    assert (slots(store), beat.entries[0].last_run) == ([at("09:00")], at("09:00"))
