"""A beat that stalls, loses replies, or loses Redis."""

import asyncio
from copy import copy

import pytest

from gisila import GisilaQueue, Schedule, StoreUnavailable
from gisila.beat import MirroredBeat
from gisila.monitoring.status import read_status
from gisila.schedules.entry import Recorded
from gisila.store import Store
from gisila.store.schedules.mirror import remove_schedule, suspend_schedules
from gisila.store.schedules.schedules import pause_schedule, trigger_schedule
from testbed.redis_server import RedisServer
from testbed.waiting import eventually
from tests.beat.support import TASK, Mirror, Rig, at, beating, client_of, cron, sent, slots
from tests.support.recording import alone


def around_first_fire(store, *, before=None, after=None):
    """The same store, which calls a function just before or just after its first request to fire reaches Redis."""
    hooked, hooks = copy(store), [(before, after)]

    async def run(op):
        reply = None
        while True:
            try:
                request = op.send(reply)
            except StopIteration as done:
                return done.value
            first, second = hooks.pop() if hooks and request.script.name == "schedules/fire" else (None, None)
            if first:
                await first()
            reply = await store.run(alone(request))
            if second:
                reply = await second(request)

    hooked.run = run
    return hooked


@pytest.mark.parametrize("lock_is_back", [False, True])
async def test_a_leader_that_stalls_past_its_lock_does_not_repeat_the_slot(rig, lock_is_back):
    async def standby_takes_over():
        with client_of(rig.store) as client:
            client.delete(f"{{{rig.store.namespace}}}:beat:lock:resources")
            await rig.fire()
            if lock_is_back:
                client.set(f"{{{rig.store.namespace}}}:beat:lock:resources", "stalled")

    rig.apply(Schedule.every(60))
    stalled = MirroredBeat(around_first_fire(rig.store, before=standby_takes_over), id="stalled")
    await stalled.tick()
    assert slots(rig.store) == [at("09:00")]
    assert stalled.is_leader == lock_is_back


@pytest.mark.parametrize(
    "order",
    [
        lambda: pause_schedule("resource/report", True),
        lambda: suspend_schedules(True, "queue", 1),
        lambda: remove_schedule("report", "uid-report", 1),
    ],
    ids=["pause", "suspend", "remove"],
)
async def test_an_order_to_stop_holds_against_a_step_that_is_already_prepared(rig, order):
    rig.apply(Schedule.every(60))
    await MirroredBeat(around_first_fire(rig.store, before=lambda: rig.store.run(order()))).tick()
    assert sent(rig.store) == []


async def test_a_step_that_arrives_long_after_it_was_decided_is_decided_again(rig):
    async def stall():
        rig.set_time(at("10:05"))

    rig.apply(cron("0 10 * * *"), catch_up="Skip")
    rig.set_time(at("10:00"))
    async with beating(MirroredBeat(around_first_fire(rig.store, before=stall))):
        await eventually(lambda: rig.state().missed == 1)
    assert sent(rig.store) == []


@pytest.mark.parametrize("is_resent", [True, False])
@pytest.mark.parametrize("policy", ["Allow", "Forbid"])
async def test_a_lost_reply_neither_doubles_nor_loses_anything(rig, is_resent, policy):
    async def lose_reply(request):
        if is_resent:
            return await rig.store.run(alone(request))
        raise StoreUnavailable("no answer")

    rig.apply(cron("0 10,11 * * *"), concurrency_policy=policy)
    rig.apply(cron("0 0 1 6 *"), "manual", queue="manual")
    rig.store.run_sync(trigger_schedule("resource/manual"))
    rig.set_time(at("11:30"))
    rig.beat = MirroredBeat(around_first_fire(rig.store, after=lose_reply))
    await rig.beat.tick()
    assert await rig.tick() == [at("11:00")]
    assert (rig.state().missed, rig.state().skipped, len(sent(rig.store, "manual"))) == (1, 0, 1)


async def test_edits_routes_and_triggers_wake_a_beat_that_ticks_rarely(store):
    mirror = Mirror(store)
    async with beating(MirroredBeat(store, tick_interval=3600, lock_ttl=7200)) as beat:
        await eventually(lambda: beat.is_leader)
        mirror.apply(Schedule.every(3600), task="new.task")
        await eventually(lambda: mirror.state().waiting_for_route, timeout=8)
        mirror.publish_route("new.task")
        await eventually(lambda: sent(store), timeout=8)
        store.run_sync(trigger_schedule("resource/report"))
        await eventually(lambda: sent(store), timeout=8)


async def test_a_beat_outlasts_a_redis_that_goes_away_and_comes_back_empty(tmp_path):
    with RedisServer(tmp_path) as server:
        store = Store.connect(server.url, timeout=0.2)
        mirror = Mirror(store)
        mirror.apply(Schedule.every(0.1))
        async with beating(MirroredBeat(store, lock_ttl=3)) as beat:
            last_run = (await eventually(lambda: slots(store)))[-1]
            server.kill()
            await eventually(lambda: "no answer" in (beat.why_not_ready() or ""))
            assert beat.why_not_live() is None
            server.start()
            mirror.publish_route()
            resumes = mirror.apply(Schedule.every(0.1), facts={"recorded": Recorded(last_run)}).next_run
            assert (await eventually(lambda: slots(store)))[0] == resumes
            await eventually(lambda: beat.why_not_ready() is None)
        await store.close()


async def test_a_slot_that_a_full_redis_refuses_is_sent_once_there_is_room(tmp_path):
    with RedisServer(tmp_path) as server:
        store = Store.connect(server.url)
        mirror = Mirror(store)
        first = mirror.apply(Schedule.every(3600)).next_run
        with client_of(store) as client:
            client.config_set("maxmemory", 1)
            async with beating(MirroredBeat(store)) as beat:
                await eventually(lambda: "maxmemory" in (beat.why_not_ready() or ""))
                assert mirror.state().last_run is None
                client.config_set("maxmemory", 0)
                await eventually(lambda: mirror.state().last_run)
        assert slots(store) == [first]
        await store.close()


async def test_an_idle_beat_asks_redis_the_same_little_however_many_schedules_it_has(rig):
    for number in range(50):
        rig.apply(cron("0 3 * * *"), f"report-{number}")
    scripts, counted = [], copy(rig.store)

    async def run(op):
        scripts.append(op.__name__)
        return await rig.store.run(op)

    counted.run = run
    beat = MirroredBeat(counted)
    await beat.tick()
    scripts.clear()
    await beat.tick()
    assert scripts == ["acquire_lock", "read_updates"]


async def test_a_beat_that_always_has_something_due_still_takes_in_new_schedules(app):
    mirror, distant = Mirror(app.store), copy(app.store)

    async def run(op):
        await asyncio.sleep(0.02)
        return await app.store.run(op)

    distant.run = run
    mirror.apply(Schedule.every(0.005), "busy", queue="busy")
    async with beating(MirroredBeat(distant)):
        await eventually(lambda: sent(app.store, "busy"))
        mirror.apply(Schedule.every(3600))
        await eventually(lambda: sent(app.store))


@pytest.mark.parametrize(("catch_up", "late_runs"), [("Skip", 0), ("Latest", 1), ("All", 8)])
async def test_each_slot_that_passes_while_work_fills_redis_runs_or_counts_as_missed(
    tmp_path, caplog, catch_up, late_runs
):
    with RedisServer(tmp_path) as server, client_of(store := Store.connect(server.url)) as client:
        rig = Rig(store)
        rig.apply(Schedule.every(60), catch_up=catch_up)
        assert await rig.tick() == [at("09:00")]
        await GisilaQueue(store).send(TASK, queue="backlog")
        client.config_set("maxmemory", 1)
        for minute in range(1, 10):
            rig.set_time(at(f"09:0{minute}"))
            await rig.beat.tick()
            assert "maxmemory" in rig.beat.why_not_ready()
        problems = {each.kind: each.text for each in store.run_sync(read_status(store)).problems}
        assert problems["schedules-late"] == "The beat waits for room in Redis: report is up to 8m late"

        client.config_set("maxmemory", 0)
        ran = await rig.tick(at("09:09:30"))
        assert ran == [at(f"09:0{minute}") for minute in range(9 - late_runs, 10)]
        assert rig.state().missed == 8 - late_runs
        assert caplog.text.count("the beat will try again") == 1
        await rig.beat.stop()
        await store.close()


async def test_a_beat_on_an_older_format_says_what_to_run_and_changes_nothing(app, raw_redis, namespace, caplog):
    raw_redis.set(f"{{{namespace}}}:format", 1)
    async with beating(MirroredBeat(app.store)) as beat:
        await eventually(lambda: "run `gisila migrate`" in beat.why_not_ready())
    assert caplog.text.count("run `gisila migrate`") == 1
    assert len(raw_redis.keys(f"{{{namespace}}}*")) == 1
