"""Scheduled runs with real workers: outcomes, and the concurrency policies."""

import asyncio

import pytest

from gisila import GisilaQueue, Schedule
from gisila.beat import MirroredBeat
from gisila.store.schedules.schedules import trigger_schedule
from gisila.store.tasks.browse import next_waiting
from testbed.waiting import eventually
from tests.beat.support import TASK, Mirror, at, beating, sent
from tests.support.workers import WorkerProcess, running

MINUTELY = Schedule.every(60)


async def outcome_of(rig, slot):
    return await eventually(lambda: (run := rig.state().last_outcome) and run.slot == slot and run)


async def test_the_last_outcome_has_the_error_cut_short_and_history_is_bounded(rig):
    app = GisilaQueue(rig.store)

    @app.task(TASK)
    async def report(ctx):
        if ctx.scheduled_at == at("09:00"):
            raise OSError("no\nrows: " + "é" * 2000)

    rig.apply(MINUTELY, catch_up="All")
    async with running(app, concurrency=1, lease=86400):
        await rig.fire()
        failure = await outcome_of(rig, at("09:00"))
        await rig.fire(at("09:30"))
        success = await outcome_of(rig, at("09:30"))
    assert (failure.state, success.state, success.error) == ("failure", "success", None)
    assert failure.error.startswith("OSError: no\nrows: éé")
    assert len(failure.error) < 500
    assert [run.slot for run in rig.state().history] == [at(f"09:{minute}") for minute in range(30, 10, -1)]


async def test_a_scheduled_run_retries_as_its_task_says(app):
    attempts = []

    @app.task(TASK, max_retries=2, auto_retry=True, retry_backoff=0.001)
    async def report():
        attempts.append(1)
        raise OSError("down")

    mirror = Mirror(app.store)
    mirror.apply(Schedule.every(3600))
    async with running(app), beating(MirroredBeat(app.store)):
        await eventually(lambda: mirror.state().last_outcome)
    assert (len(attempts), len(mirror.state().history)) == (3, 1)


async def test_allow_lets_runs_pile_up(rig):
    rig.apply(MINUTELY)
    for moment in ("09:00", "09:01", "09:02"):
        await rig.fire(at(moment))
    assert len(sent(rig.store)) == 3


async def test_forbid_skips_while_a_run_is_queued_or_running(rig):
    app, started, finish = GisilaQueue(rig.store), [], asyncio.Event()

    @app.task(TASK)
    async def report(ctx):
        started.append(ctx.scheduled_at)
        await finish.wait()

    rig.apply(MINUTELY, concurrency_policy="Forbid")
    await rig.fire(at("09:00"))
    await rig.fire(at("09:01"))  # with no worker
    async with running(app, lease=86400):
        await eventually(lambda: started)
        await rig.fire(at("09:02"))
        rig.store.run_sync(trigger_schedule("resource/report"))
        await rig.fire()
        finish.set()
        await outcome_of(rig, at("09:00"))
        assert (rig.state().skipped, rig.state().last_run) == (3, at("09:00"))
        await rig.fire(at("09:03"))
        await outcome_of(rig, at("09:03"))
    assert started == [at("09:00"), at("09:03")]


@pytest.mark.parametrize("policy", ["Forbid", "Replace"])
async def test_of_several_due_slots_only_the_newest_runs(rig, policy):
    rig.apply(MINUTELY, concurrency_policy=policy, catch_up="All")
    assert await rig.tick(at("09:04")) == [at("09:04")]
    assert (rig.state().skipped, rig.state().missed) == (4, 0)


async def test_a_purged_run_does_not_block_later_ones(rig):
    rig.apply(MINUTELY, concurrency_policy="Forbid")
    await rig.fire()
    assert await GisilaQueue(rig.store).purge("default") == 1
    assert await rig.tick(at("09:01")) == [at("09:01")]


async def test_a_run_in_a_mistyped_queue_does_not_block_the_mended_schedule(rig):
    rig.apply(MINUTELY, concurrency_policy="Forbid", queue="defualt")
    await rig.fire()
    [stranded] = rig.store.run_sync(next_waiting(["defualt"], 9, 1))["defualt"].ready
    rig.apply(MINUTELY, concurrency_policy="Forbid", generation=2)
    assert await rig.tick(at("09:01")) == [at("09:01")]
    assert sent(rig.store, "defualt") == []
    assert await GisilaQueue(rig.store).result(stranded.header.id).state() == "revoked"


HANGING_APP = """
import asyncio, pathlib
from gisila import GisilaQueue
app = GisilaQueue.from_env()

@app.task("reports.run", redeliver={redeliver})
async def report():
    pathlib.Path("started").touch()
    await asyncio.sleep(600)
"""


@pytest.mark.parametrize(("redeliver", "state"), [(True, "success"), (False, "failure")])
async def test_the_run_of_a_killed_worker_blocks_only_until_it_is_over(app, redis_url, tmp_path, redeliver, state):
    (tmp_path / "hanging.py").write_text(HANGING_APP.format(redeliver=redeliver))
    mirror, beat = Mirror(app.store), MirroredBeat(app.store)
    mirror.apply(Schedule.every(0.1), concurrency_policy="Forbid")
    async with beating(beat):
        with WorkerProcess(tmp_path, "hanging:app", redis_url, app.namespace, "--lease", "1s"):
            await eventually((tmp_path / "started").exists)
        first, skipped = mirror.state().last_run, mirror.state().skipped
        await eventually(lambda: mirror.state().skipped > skipped + 2)
        assert sent(app.store) == []

        outcomes = {}

        def later_run_has_finished():
            outcomes.update({run.slot: run.state for run in mirror.state().history if run.state != "skipped"})
            return any(slot > first for slot in outcomes)

        app.task(TASK, lambda: None, redeliver=redeliver)
        async with running(app, lease=1):
            await eventually(later_run_has_finished)
    assert outcomes[first] == state


async def test_replace_revokes_the_earlier_run_whether_queued_or_running(rig):
    app, started = GisilaQueue(rig.store), []

    @app.task(TASK)
    async def report(ctx):
        started.append(ctx.scheduled_at)
        await eventually(lambda: ctx.is_revoked or ctx.scheduled_at == at("09:02"))

    rig.apply(MINUTELY, concurrency_policy="Replace")
    await rig.fire(at("09:00"))
    await rig.fire(at("09:01"))
    async with running(app, lease=86400):
        await eventually(lambda: started)
        await rig.fire(at("09:02"))
        await eventually(lambda: len(rig.state().history) == 3)
    assert started == [at("09:01"), at("09:02")]
    assert [run.state for run in sorted(rig.state().history)] == ["revoked", "revoked", "success"]


async def test_a_run_that_waits_past_expires_is_dropped_and_says_so(rig):
    app, started = GisilaQueue(rig.store), []
    app.task(TASK, lambda: started.append(1))
    rig.apply(Schedule.every(3600), expires=30)
    await rig.fire()
    rig.set_time(at("09:00:31"))
    async with running(app):
        outcome = await outcome_of(rig, at("09:00"))
    assert (outcome.state, started) == ("revoked", [])
    assert "expired" in outcome.error.lower()
