"""`Harness(app, inline=True)`."""

import asyncio
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from gisila import Beat, GisilaQueue, Schedule, TaskFailed, chain, group
from gisila.errors import TimeLimitExceeded
from gisila.testing import Harness

app = GisilaQueue.from_env()


@app.task("thread.plain", queue="other")
def plain_thread():
    return threading.get_ident()


@app.task("thread.async")
async def async_thread():
    return threading.get_ident()


@app.task("invert")
def invert(number: float) -> float:
    return 1 / number


@app.task("invert.async")
async def invert_async(number: float) -> float:
    await asyncio.sleep(0.01)
    return 1 / number


@app.task("count.down")
def count_down(number: int) -> int:
    return number and 1 + count_down.delay_sync(number - 1).get_sync(0)


@app.task("stubborn", max_retries=3)
def stubborn(ctx, needed: int, has_cause: bool = False):
    if ctx.retries < needed:
        ctx.retry(countdown=86400, cause=KeyError("why") if has_cause else None)
    return ctx.retries


@pytest.fixture
def harness():
    with Harness(app, inline=True) as harness:
        yield harness


def test_a_call_runs_at_once_in_the_callers_thread(harness):
    assert {task.delay_sync().get_sync(0) for task in (plain_thread, async_thread)} == {threading.get_ident()}
    assert [event.type for event in harness.events() if event.task == "thread.plain"] == [
        "task_sent",
        "task_started",
        "task_succeeded",
    ]


async def test_an_async_caller_gets_its_own_results_and_errors():
    async with Harness(app, inline=True):
        for task in (plain_thread, async_thread):
            assert await (await task.delay()).get(0) == threading.get_ident()
        calls = [invert_async.delay(2), invert_async.delay(0), invert.delay(4)]
        half, error, quarter = await asyncio.gather(*calls, return_exceptions=True)
        assert (await half.get(0), type(error), await quarter.get(0)) == (0.5, ZeroDivisionError, 0.25)
        assert invert_async.delay_sync(2).get_sync(0) == 0.5


async def test_a_call_that_nobody_awaits_runs_and_a_cancelled_one_holds_up_no_other():
    own, ran = GisilaQueue.from_env(), []
    note = own.task("note", lambda: ran.append("note"))

    @own.task("endless")
    async def endless():
        ran.append("endless")
        sending.cancel()
        try:
            await asyncio.Event().wait()
        finally:
            ran.append("stopped")

    async with Harness(own, inline=True):
        sending = asyncio.create_task(endless.delay())
        with pytest.raises(asyncio.CancelledError):
            await sending
        note.delay().close()
    assert ran == ["endless", "stopped", "note"]


def test_each_of_several_threads_runs_its_own_calls(harness):
    def is_own(_):
        steps = group(chain(invert.sig(1), plain_thread.sig().immutable()) for _ in range(2))
        return steps.apply_sync().get_sync(0) == [threading.get_ident()] * 2

    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(is_own, range(6)))


@pytest.mark.parametrize("task", [invert, invert_async])
def test_the_handlers_own_exception_is_raised_and_stored(harness, task):
    with pytest.raises(ZeroDivisionError) as raised:
        task.apply_async_sync([0], task_id="zero")
    assert traceback.extract_tb(raised.tb)[-1].line == "return 1 / number"
    with pytest.raises(TaskFailed, match="ZeroDivisionError"):
        app.result("zero").get_sync(0)


def test_the_clock_skips_countdowns_and_the_waits_of_retries(harness):
    start = harness.now
    assert stubborn.apply_async_sync([2], countdown=86400).get_sync(0) == 2
    assert round((harness.now - start) / timedelta(days=1), 3) == 3
    with pytest.raises(KeyError, match="why"):
        stubborn.delay_sync(9, has_cause=True)
    with pytest.raises(TaskFailed, match="none is left"):
        stubborn.delay_sync(9)


def test_a_failure_with_no_exception_is_raised_too(harness):
    with pytest.raises(TaskFailed, match="no task named missing"):
        app.send_sync("missing")


def test_calls_nest_but_not_for_ever(harness, monkeypatch):
    monkeypatch.setattr("gisila.testing.inline.MAX_NESTING", 4)
    assert [each.get_sync(0) for each in count_down.delay_many_sync([(2,), (3,)])] == [2, 3]
    with pytest.raises(RecursionError, match="plain Harness"):
        count_down.delay_sync(-1)


def test_a_time_limit_holds():
    own = GisilaQueue.from_env()
    waiting = own.task("waiting", asyncio.Event().wait, time_limit=0.05)
    blocking = own.task("blocking", lambda: time.sleep(0.3), time_limit=0.05)
    with Harness(own, inline=True):
        for task in (waiting, blocking):
            with pytest.raises(TimeLimitExceeded):
                task.delay_sync()


def test_hooks_run_in_the_callers_thread_and_may_send():
    own, seen = GisilaQueue.from_env(), []
    first, second = own.task("first", lambda: 1), own.task("second", lambda: 2)

    @own.on_finished
    def finished(outcome):
        seen.append((outcome.result, threading.get_ident()))
        if outcome.task == "first":
            second.delay_sync()
            raise ValueError("only logged")

    with Harness(own, inline=True):
        first.delay_sync()
        assert seen == [(1, threading.get_ident()), (2, threading.get_ident())]


def test_a_beat_fires_as_the_clock_moves():
    beat = Beat(app)
    beat.schedule("hourly", "invert", Schedule.every(3600), [2])
    with Harness(app, beat=beat, inline=True) as harness:
        harness.advance_sync(2 * 3600)
        assert len(harness.events("task_succeeded")) == 3


def test_closing_leaves_no_thread_and_ends_the_inline_mode():
    before = set(threading.enumerate())
    with Harness(app, inline=True):
        invert_async.delay_sync(1)
    assert set(threading.enumerate()) <= before
    with Harness(app):
        assert invert.delay_sync(1).state_sync() != "success"
