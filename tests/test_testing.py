import time
from datetime import UTC, datetime, timedelta

import pytest

from gisila import Beat, GisilaQueue, NotConfigured, Schedule
from gisila.testing import Harness

START = datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.fixture
def app(monkeypatch):
    monkeypatch.delenv("GISILA_REDIS_URL", raising=False)
    return GisilaQueue.from_env()


def test_a_sync_test_runs_tasks_and_moves_time(app):
    story = []
    app.on_startup(lambda: story.append("up"))
    app.on_shutdown(lambda: story.append("down"))
    remind = app.task("remind", lambda ctx: story.append(ctx.started_at - START), queue="made.later")
    sign_up = app.task("sign_up", lambda: remind.apply_async_sync(countdown=timedelta(days=7)).id)
    with Harness(app, start=START) as harness:
        sent = sign_up.delay_sync()
        harness.run_sync()
        reminder = app.result(sent.get_sync(0))
        harness.advance_sync(timedelta(days=6))
        assert (reminder.state_sync(), harness.now) == ("scheduled", START + timedelta(days=6))
        harness.advance_sync(timedelta(days=2))
        assert [event.task for event in harness.events("task_succeeded")] == ["sign_up", "remind"]
    assert story == ["up", timedelta(days=7), "down"]


async def test_each_harness_starts_empty_and_leaves_the_app_as_it_was(app):
    task = app.task("t", lambda: 1)
    for _ in range(2):
        async with Harness(app) as harness:
            await task.delay()
            assert len(harness.events()) == 1
    assert not app.emits_events
    with pytest.raises(NotConfigured):
        task.delay_sync()


async def test_schedules_fire_as_time_moves(app):
    slots = []
    app.task("report", lambda ctx: slots.append((ctx.scheduled_at, ctx.started_at)))
    beat = Beat(app)
    beat.schedule("nightly", "report", Schedule.cron("30 2 * * *", tz="UTC"))
    for _ in range(2):
        slots.clear()
        async with Harness(app, beat=beat, start=START) as harness:
            await harness.advance(timedelta(days=3))
        assert slots == [(datetime(2030, 1, day, 2, 30, tzinfo=UTC),) * 2 for day in (2, 3, 4)]


async def test_a_process_task_stays_on_the_embedded_store_and_can_await_another_queue(app):
    leaf = app.task("leaf", lambda: 7, queue="not.used.before")
    parent = app.task("parent", lambda: time.sleep(0.1) or leaf.delay_sync().get_sync(20), process=True)
    async with Harness(app) as harness:
        sent = await parent.delay()
        await harness.run()
        assert await sent.get(0) == 7
