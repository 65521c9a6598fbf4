import asyncio
import threading
import time

import pytest
import redis

from gisila import GisilaQueue, RateLimit, TaskFailed
from gisila.store.tasks.demand import read_demand
from gisila.testing import Harness
from gisila.worker import health
from gisila.worker.worker import WorkerWedged
from testbed.redis_server import RedisServer
from testbed.waiting import eventually
from tests.support.workers import running


def failing(app, error, **options):
    attempts = []

    async def handler(ctx):
        attempts.append(ctx.started_at.timestamp())
        raise error

    return app.task("failing", handler, retry_jitter=False, **options), attempts


async def test_auto_retry_backs_off_and_then_fails(app):
    task, attempts = failing(app, OSError("down"), max_retries=3, auto_retry=True)
    async with Harness(app) as harness:
        sent = await task.delay()
        await harness.run()
        assert await sent.state() == "retry"
        await harness.advance(60)
        assert [round(at - attempts[0], 3) for at in attempts] == [0, 1, 3, 7]
        with pytest.raises(TaskFailed, match="OSError: down"):
            await sent.get(0)
        assert [(letter.id, letter.reason) for letter in await app.dead_letters()] == [(sent.id, "failed")]


@pytest.mark.parametrize(
    ("auto_retry", "runs"), [(False, 1), ((KeyError,), 1), ((KeyError, OSError), 3), (OSError, 3), (True, 3)]
)
async def test_auto_retry_covers_only_the_exceptions_named(app, auto_retry, runs):
    task, attempts = failing(app, ConnectionError(), max_retries=2, auto_retry=auto_retry, retry_backoff=0)
    async with running(app):
        with pytest.raises(TaskFailed):
            await (await task.delay()).get(10)
    assert len(attempts) == runs


@pytest.mark.parametrize(("options", "runs"), [({}, 3), ({"max_retries": 0}, 1), ({"max_retries": 4}, 5)])
async def test_a_task_sent_by_name_has_its_own_retries_unless_the_call_says(app, redis_url, namespace, options, runs):
    _, attempts = failing(app, OSError(), max_retries=2, auto_retry=True, retry_backoff=0)
    async with running(app):
        with pytest.raises(TaskFailed):
            await (await GisilaQueue.redis(redis_url, namespace).send("failing", **options)).get(10)
    assert len(attempts) == runs


async def test_ctx_retry_takes_a_countdown_and_fails_with_its_cause_at_the_end(app):
    seen = []

    @app.task("t", max_retries=1)
    def task(ctx, items):
        seen.append((ctx.retries, ctx.can_retry, list(items)))
        items.append("changed")
        ctx.retry(countdown=300, cause=LookupError("not yet"))

    async with Harness(app) as harness:
        sent = await task.delay(["as sent"])
        await harness.advance(299)
        assert len(seen) == 1
        await harness.advance(1)
        assert seen == [(0, True, ["as sent"]), (1, False, ["as sent"])]
        with pytest.raises(TaskFailed, match="LookupError: not yet"):
            await sent.get(0)


async def test_expiry_holds_across_retries(app):
    task, attempts = failing(app, OSError(), max_retries=9, auto_retry=True)
    async with Harness(app) as harness:
        sent = await task.apply_async(expires=5)
        await harness.advance(5.1)
        assert (len(attempts), await sent.state()) == (3, "revoked")


async def test_asking_for_a_retry_with_none_left_says_so(app):
    async with running(app):
        with pytest.raises(TaskFailed, match="max_retries is 0"):
            await (await app.task("t", lambda ctx: ctx.retry()).delay()).get(10)


async def test_expired_tasks_use_none_of_a_shared_limit(app):
    task = app.task("t", lambda: 1, rate_limit=RateLimit(2, 3600, shared=True))
    await task.delay_many([()] * 20, expires=0)
    async with running(app):
        assert await (await task.delay()).get(10) == 1


async def test_the_soft_limit_is_only_a_flag(app):
    @app.task("t", soft_time_limit=0.05)
    async def task(ctx):
        await eventually(lambda: ctx.soft_time_limit_exceeded)
        return "wound down"

    async with running(app):
        assert await (await task.delay()).get(10) == "wound down"


async def test_the_hard_limit_cancels_an_async_handler_before_its_retry(app):
    story = []

    @app.task("t", time_limit=0.05, max_retries=1, auto_retry=True, retry_backoff=0)
    async def task(ctx):
        story.append("start")
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0.05)
            story.append(("end", ctx.is_abandoned))

    async with running(app):
        with pytest.raises(TaskFailed, match=r"TimeLimitExceeded.*0\.05 s"):
            await (await task.delay()).get(10)
    assert story == ["start", ("end", True)] * 2


async def test_a_thread_past_its_limit_fails_at_once_but_keeps_its_slot(app):
    release, contexts = threading.Event(), []
    stuck = app.task("stuck", lambda ctx: contexts.append(ctx) or release.wait(30), time_limit=0.05)
    quick = app.task("quick", lambda: release.is_set())
    async with running(app, concurrency=1):
        first, second = await stuck.delay(), await quick.delay()
        with pytest.raises(TaskFailed, match="TimeLimitExceeded"):
            await first.get(10)
        assert (contexts[0].is_abandoned, await second.state()) == (True, "pending")
        release.set()
        assert await second.get(10)
    assert await first.state() == "failure"


async def test_a_thread_past_its_limit_never_overlaps_its_retry(app):
    story = []

    @app.task("t", time_limit=0.05, max_retries=1, auto_retry=True, retry_backoff=0)
    def task(ctx):
        story.append("start")
        time.sleep(0 if ctx.retries else 0.4)
        story.append("end")

    async with running(app):
        await asyncio.gather((await task.delay()).get(10), return_exceptions=True)
    assert story == ["start", "end"] * 2


async def test_a_worker_wedged_by_threads_drains_and_gives_up_their_retries(app, monkeypatch):
    monkeypatch.setattr(health, "ALL_OVERDUE_SECONDS", 0.1)
    release = threading.Event()
    stuck = app.task(
        "stuck", lambda: release.wait(30), time_limit=0.05, max_retries=1, auto_retry=True, retry_backoff=60
    )
    sent = await stuck.delay_many([(), ()])
    with pytest.raises(WorkerWedged, match="stuck"):
        await app.worker(concurrency=2).run()
    release.set()
    assert [await each.state() for each in sent] == ["retry", "retry"]


async def test_a_rate_limited_task_is_scheduled_spends_no_retry_and_holds_no_slot(app):
    starts = []
    limited = app.task("sms", lambda ctx: starts.append((ctx.started_at.timestamp(), ctx.retries)), rate_limit="2/m")
    free = app.task("free", lambda: 1)
    async with Harness(app) as harness:
        sent, behind = await limited.delay_many([()] * 40), await free.delay()
        await harness.run()
        assert (await sent[-1].state(), await behind.get(0)) == ("scheduled", 1)
        assert [event.id for event in harness.events("task_rate_limited")] == [each.id for each in sent[2:]]
        await harness.advance(120)
        assert [(round(at - starts[0][0]), retries) for at, retries in starts] == [
            (n, 0) for n in (0, 0, 60, 60, 120, 120)
        ]


@pytest.mark.parametrize(("shared", "runs"), [(False, 6), (True, 3)])
async def test_a_limit_is_per_worker_unless_it_is_shared(app, shared, runs):
    starts = []
    limited = app.task("t", lambda: starts.append(1), rate_limit=RateLimit(3, 3600, shared=shared))
    await limited.delay_many([()] * 10)
    for _ in range(2):
        await app.worker().work(with_hooks=False, until_idle=True)
    assert len(starts) == runs


@pytest.mark.parametrize("shared", [False, True])
async def test_a_held_backlog_drains_at_its_rate(app, shared):
    limited = app.task("t", lambda ctx: ctx.started_at.timestamp(), rate_limit=RateLimit(2, 0.1, shared=shared))
    async with running(app):
        starts = [await sent.get(10) for sent in await limited.delay_many([()] * 10)]
    assert all(later - earlier >= 0.098 for earlier, later in zip(starts, starts[2:], strict=False))


async def test_a_huge_limited_backlog_is_moved_once_and_holds_up_nothing(tmp_path):
    with RedisServer(tmp_path) as server, redis.Redis.from_url(server.url) as client:
        app = GisilaQueue.redis(server.url)
        limited, free = app.task("limited", lambda: 1, rate_limit="5/s"), app.task("free", lambda: 2)
        await limited.delay_many([()] * 100_000)
        client.config_resetstat()
        async with running(app, concurrency=1):
            assert await (await free.delay()).get(60) == 2
            await asyncio.sleep(1.2)
            assert (await app.store.run(read_demand())).queues["default"].held["limited"] > 99_000
        commands = {name: stats["calls"] for name, stats in client.info("commandstats").items()}
        assert commands["cmdstat_evalsha"] < 1000
        assert sum(commands.values()) < 6 * 100_000
