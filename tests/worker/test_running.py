import asyncio
import contextvars
import functools
import threading
import time
from datetime import UTC, datetime, timedelta

import pytest

from gisila import ArgumentError, GisilaQueue, TaskContext, TaskFailed, TaskRevoked
from gisila.store.tasks.demand import read_demand
from testbed.waiting import eventually
from tests.support.recording import record_calls
from tests.support.workers import running


async def test_the_context(app):
    seen = []

    @app.task("t", max_retries=2, soft_time_limit=60, queue="q")
    async def task(context: TaskContext):
        seen.append(context)

    async with running(app, queues=["q"]):
        sent = await task.apply_async([1, "two"], {"three": 3}, headers={"tenant": "a"})
        await sent.get(10)
    [ctx] = seen
    assert (ctx.id, ctx.task, ctx.queue, ctx.args, ctx.kwargs) == (sent.id, "t", "q", [1, "two"], {"three": 3})
    assert (ctx.arg(1), ctx.arg(2), ctx.arg(-1)) == ("two", None, None)
    assert (ctx.retries, ctx.max_retries, ctx.can_retry, ctx.deliveries) == (0, 2, True, 1)
    assert (ctx.headers, ctx.scheduled_at, ctx.logger) == ({"tenant": "a"}, None, app.logger)
    assert abs(datetime.now(UTC) - ctx.started_at) < timedelta(seconds=30)
    assert (ctx.soft_time_limit, ctx.soft_time_limit_exceeded) == (timedelta(seconds=60), False)
    assert (ctx.is_abandoned, ctx.is_revoked, ctx.is_draining) == (False, False, False)
    ctx.mark_abandoned()
    assert ctx.is_abandoned


async def test_sync_handlers_run_side_by_side_in_threads(app):
    together = threading.Barrier(3)
    meet = app.task("meet", lambda: together.wait(20))
    async with running(app):
        assert sorted([await sent.get(30) for sent in await meet.delay_many([()] * 3)]) == [0, 1, 2]


async def test_an_async_handler_behind_a_plain_decorator_is_awaited(app):
    def logged(function):
        return functools.wraps(function)(lambda *args: function(*args))

    @app.task("t")
    @logged
    async def task(number: int) -> int:
        await asyncio.sleep(0)
        return number

    async with running(app):
        assert await (await task.delay(3)).get(10) == 3


async def test_a_worker_claims_only_for_its_free_slots(app):
    release, started = asyncio.Event(), []

    @app.task("t")
    async def task():
        started.append(1)
        await release.wait()

    sent = await task.delay_many([()] * 10)
    async with running(app, concurrency=3):
        await eventually(lambda: len(started) == 3)
        counts = (await app.store.run(read_demand())).queues["default"]
        assert (counts.ready, counts.running, await sent[0].state()) == (7, 3, "started")
        release.set()
        await sent[-1].get(10)


async def test_large_results_that_end_together_are_all_stored(app):
    @app.task("t")
    async def task(number):
        return str(number) * 1_000_000

    sent = await task.delay_many((number,) for number in range(10))
    async with running(app):
        assert [(await each.get(30))[0] for each in sent] == list("0123456789")


async def test_large_results_that_are_awaited_together_are_each_read_once(app):
    task = app.task("t", lambda number: str(number) * 1_000_000)
    sent = await task.delay_many((number % 10,) for number in range(20))
    await app.worker().work(with_hooks=False, until_idle=True)
    calls = record_calls(app.store)
    values = await asyncio.gather(*(each.get(30) for each in sent))
    assert [value[0] for value in values] == list("0123456789" * 2)
    assert (max(call.size for call in calls) < 6_000_000, sum(call.size for call in calls) < 21_000_000) == (True, True)


async def test_more_slots_than_one_exchange_fills(app):
    together = asyncio.Barrier(2500)

    @app.task("t")
    async def task():
        await together.wait()

    async with running(app, concurrency=2500):
        assert await asyncio.gather(*[sent.get(60) for sent in await task.delay_many([()] * 2500)]) == [None] * 2500


@pytest.mark.parametrize("is_async", [True, False])
async def test_a_context_variable_does_not_leak_into_the_next_run(app, is_async):
    tenant = contextvars.ContextVar("tenant", default=None)

    def swap(name):
        before = tenant.get()
        tenant.set(name)
        return before

    async def swap_async(name):
        return swap(name)

    task = app.task("t", swap_async if is_async else swap)
    async with running(app, concurrency=1):
        assert [await sent.get(10) for sent in await task.delay_many([("a",), ("b",)])] == [None, None]


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    "error", [SystemExit(3), asyncio.CancelledError(), Unprintable(), ValueError("\udcff")], ids=type
)
@pytest.mark.parametrize("is_async", [True, False])
async def test_no_exception_from_a_handler_stops_the_worker(app, error, is_async):
    def fail():
        raise error

    async def fail_async():
        fail()

    bad, good = app.task("bad", fail_async if is_async else fail), app.task("good", lambda: 1)
    async with running(app, concurrency=1):
        with pytest.raises(TaskFailed, match=type(error).__name__):
            await (await bad.delay()).get(10)
        assert await (await good.delay()).get(10) == 1


async def test_a_revoked_task_never_starts_even_on_a_later_worker(app):
    ran = []
    task = app.task("t", ran.append)
    revoked, kept = await task.delay_many([("revoked",), ("kept",)])
    assert await revoked.revoke()
    async with running(app, concurrency=1):
        await kept.get(10)
    with pytest.raises(TaskRevoked):
        await revoked.get(10)
    assert (ran, await kept.revoke(), await kept.state()) == (["kept"], False, "success")


async def test_revoking_reaches_a_running_handler(app):
    @app.task("t", max_retries=5, auto_retry=True)
    def task(ctx):
        while not ctx.is_revoked:
            time.sleep(0.005)
        raise RuntimeError("stopped early")

    async with running(app):
        sent = await task.delay()
        await eventually(lambda: sent.state_sync() == "started")
        assert sent.revoke_sync()
        with pytest.raises(TaskRevoked):
            await sent.get(10)
    assert await app.dead_letters() == []


async def test_pause_holds_for_a_worker_that_starts_later(app):
    held, free = app.task("held", lambda: 1), app.task("free", lambda: 2)
    await app.pause(task="held")
    app.pause_sync(queue="other")
    waiting = [await held.delay(), await free.apply_async(queue="other")]
    async with running(app, queues=["other", "default"]):
        await (await free.delay()).get(10)
        assert [await sent.state() for sent in waiting] == ["scheduled", "pending"]
        await app.resume(task="held")
        app.resume_sync(queue="other")
        assert [await sent.get(10) for sent in waiting] == [1, 2]
    with pytest.raises(ArgumentError, match="either"):
        await app.pause()


async def test_stop_lets_running_tasks_finish_and_claims_no_more(app):
    @app.task("t")
    async def task(ctx):
        await eventually(lambda: ctx.is_draining)
        return "finished"

    first, second = await task.delay_many([(), ()])
    async with running(app, concurrency=1) as worker:
        await eventually(lambda: worker.session and worker.session.executor.running)
        await worker.stop()
    assert (await first.get(0), await second.state()) == ("finished", "pending")


@pytest.mark.parametrize("how", ["drain timeout", "cancel"])
async def test_what_cannot_finish_is_handed_back_without_spending_a_retry(app, how):
    cleaned = []

    @app.task("t")
    async def task(ctx):
        try:
            await asyncio.sleep(60 if ctx.deliveries == 1 else 0)
        finally:
            cleaned.append(ctx.is_abandoned)
        return [ctx.deliveries, ctx.retries]

    sent = await task.delay()
    worker = app.worker(drain_timeout=0.05)
    working = asyncio.create_task(worker.run())
    await eventually(lambda: worker.session and worker.session.executor.running)
    working.cancel() if how == "cancel" else worker.drain()
    await asyncio.wait([working])
    assert (cleaned, await sent.state()) == ([True], "pending")
    async with running(app):
        assert await sent.get(10) == [2, 0]


async def test_with_redeliver_off_an_interrupted_run_becomes_a_dead_letter(app):
    runs = []

    @app.task("charge", redeliver=False)
    async def charge():
        runs.append(1)
        await asyncio.sleep(60)

    sent = await charge.delay()
    async with running(app, drain_timeout=0):
        await eventually(lambda: runs)
    async with running(app):
        with pytest.raises(TaskFailed, match="redeliver=False"):
            await sent.get(10)
    assert (runs, [letter.reason for letter in await app.dead_letters()]) == ([1], ["interrupted"])


async def test_hooks_run_in_order_and_around_each_handler_where_it_runs(app):
    story = []
    app.on_startup(lambda: story.append("up"))
    app.on_shutdown(lambda: story.append("down last"))

    @app.on_shutdown
    async def close():
        story.append("down first")

    @app.around_task
    def around(ctx):
        try:
            yield
        except KeyError as error:
            story.append((ctx.task, error.args[0] is threading.current_thread()))  # and does not raise it again

    def blocking():
        raise KeyError(threading.current_thread())

    async def coroutine():
        blocking()

    async with running(app):
        for task in (app.task("sync", blocking), app.task("async", coroutine)):
            with pytest.raises(TaskFailed, match="KeyError"):
                await (await task.delay()).get(10)
    assert story == ["up", ("sync", True), ("async", True), "down first", "down last"]


async def test_a_failing_startup_hook_stops_the_worker_before_it_claims(app):
    app.on_startup(lambda: 1 / 0)
    sent = await app.task("t", lambda: 1).delay()
    with pytest.raises(ZeroDivisionError):
        await app.worker().run()
    assert await sent.state() == "pending"


def test_an_async_around_hook_is_refused(app):
    async def hook(ctx):
        yield

    with pytest.raises(ArgumentError, match="plain `def`"):
        app.around_task(hook)


async def test_events_follow_a_task(redis_url, namespace):
    app = GisilaQueue.redis(redis_url, namespace, events=True)
    flaky = app.task("flaky", lambda ctx: ctx.retries or ctx.retry(0), max_retries=1)
    async with running(app):
        sent = await flaky.delay()
        await sent.get(10)
    seen = []
    async for event in app.events(history=True):
        seen.append(event)
        if event.type == "worker_offline":
            break
    mine = [event for event in seen if event.id == sent.id]
    assert [event.type.removeprefix("task_") for event in mine] == [
        "sent",
        "started",
        "retried",
        "started",
        "succeeded",
    ]
    assert (mine[-1].task, mine[-1].queue, mine[-1].detail) == ("flaky", "default", "1")
    assert next(app.events_sync(history=True)) == seen[0]
    app.close_sync()


async def test_events_are_off_by_default(app, raw_redis):
    async with running(app):
        await (await app.task("t", lambda: 1, rate_limit="1/h").delay_many([(), ()]))[0].get(10)
    assert not raw_redis.exists(f"{{{app.namespace}}}:events")


async def test_a_handler_that_blocks_the_loop_for_three_leases_runs_once_and_is_named(app, caplog):
    runs = []

    @app.task("blocking.task")
    async def task():
        runs.append(1)
        time.sleep(3.2)

    async def watch_from_another_thread():
        async with running(app, queues=["elsewhere"], lease=1):
            await sent.get(30)

    sent = await task.delay()
    watching = asyncio.get_running_loop().run_in_executor(None, asyncio.run, watch_from_another_thread())
    async with running(app, lease=1):
        await watching
    assert runs == [1]
    [warning] = [record.message for record in caplog.records if "blocked" in record.message]
    assert warning.startswith("blocking.task has blocked the event loop")


async def test_a_countdown_and_a_run_that_last_five_leases_each_run_once(app):
    runs = []

    @app.task("t")
    async def task(seconds):
        runs.append(seconds)
        await asyncio.sleep(seconds)

    async with running(app, lease=1), running(app, lease=1):
        for sent in (await task.delay(5), await task.apply_async([0], countdown=5)):
            await sent.get(30)
    assert runs == [5, 0]


@pytest.mark.parametrize(
    ("options", "words"),
    [({"queues": "default"}, "list"), ({"concurrency": 0}, "concurrency"), ({"lease": 0.1}, "lease")],
)
def test_bad_worker_options_are_refused(app, options, words):
    with pytest.raises(ArgumentError, match=words):
        app.worker(**options)
