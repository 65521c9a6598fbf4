"""Time limits and termination, however a handler is wrapped."""

import asyncio
import functools
import threading
from datetime import UTC, datetime, timedelta

import pytest

from gisila import Beat, Schedule, TaskFailed, TaskRevoked
from testbed.waiting import eventually
from tests.support.workers import running


def plainly(function):
    return functools.wraps(function)(lambda: function())


def in_an_awaitable(function):
    class Deferred:
        def __await__(self):
            return function().__await__()

    return lambda: Deferred()


def in_an_object(function):
    class Decorator:
        def __call__(self):
            return function()

    return Decorator()


def sleeper(story):
    async def handler():
        story.append("start")
        try:
            await asyncio.sleep(20)
        finally:
            await asyncio.sleep(0.05)
            story.append("cleaned up")

    return handler


@pytest.mark.parametrize("wrap", [plainly, in_an_awaitable, in_an_object])
async def test_the_time_limit_cancels_an_async_handler_behind_a_plain_wrapper(app, wrap):
    story = []
    task = app.task("t", wrap(sleeper(story)), time_limit=0.3)
    async with running(app) as worker:
        with pytest.raises(TaskFailed, match="TimeLimitExceeded"):
            await (await task.delay()).get(10)
        await eventually(lambda: not worker.session.executor.used, timeout=5)
    assert story == ["start", "cleaned up"]


async def test_the_end_of_a_drain_cancels_a_wrapped_handler(app):
    story = []
    await app.task("t", plainly(sleeper(story))).delay()
    async with running(app, drain_timeout=0):
        await eventually(lambda: story)
    assert story == ["start", "cleaned up"]


async def test_a_handler_does_not_start_if_its_wrapper_used_up_the_time(app):
    story, release = [], threading.Event()
    task = app.task("t", lambda: release.wait(20) and sleeper(story)(), time_limit=0.05)
    async with running(app) as worker:
        with pytest.raises(TaskFailed, match="TimeLimitExceeded"):
            await (await task.delay()).get(10)
        release.set()
        await eventually(lambda: not worker.session.executor.used, timeout=5)
    assert story == []


@pytest.mark.parametrize("own_limit", [None, 60])
async def test_a_call_sets_a_time_limit(app, own_limit):
    task = app.task("t", sleeper([]), time_limit=own_limit)
    async with running(app):
        with pytest.raises(TaskFailed, match=r"time limit of 0\.05 s"):
            await (await task.apply_async(time_limit=0.05)).get(10)


async def test_a_call_extends_a_time_limit(app):
    task = app.task("t", lambda: asyncio.sleep(0.2, "finished"), time_limit=0.05)
    async with running(app):
        assert await (await task.apply_async(time_limit=20)).get(10) == "finished"


@pytest.mark.parametrize("wrap", [lambda function: function, plainly])
async def test_terminating_cancels_once_and_waits_for_the_clean_up(app, wrap):
    story = []
    sent = await app.task("t", wrap(sleeper(story)), max_retries=3, auto_retry=True).delay()
    async with running(app) as worker:
        await eventually(lambda: story)
        executor = worker.session.executor
        run = executor.running[sent.id]
        for _ in range(3):
            executor.terminate(run)
            await asyncio.sleep(0.01)
        with pytest.raises(TaskRevoked):
            await sent.get(10)
        assert (story, executor.used) == (["start", "cleaned up"], 0)


async def test_terminating_only_tells_a_thread(app):
    release, contexts = threading.Event(), []
    sent = await app.task("t", lambda ctx: contexts.append(ctx) or release.wait(20)).delay()
    async with running(app):
        await eventually(lambda: contexts)
        await sent.revoke(terminate=True)
        await eventually(lambda: contexts[0].is_revoked)
        assert (contexts[0].is_abandoned, release.set()) == (False, None)
        with pytest.raises(TaskRevoked):
            await sent.get(10)


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_handler_past_its_limit_holds_its_dedupe_key_until_it_ends(app, is_async):
    release, contexts = threading.Event(), []

    def blocking(ctx):
        contexts.append(ctx)
        release.wait(20)

    async def slow_to_clean_up(ctx):
        contexts.append(ctx)
        try:
            await asyncio.sleep(20)
        finally:
            await eventually(release.is_set)

    task = app.task("t", slow_to_clean_up if is_async else blocking, time_limit=0.05)
    async with running(app):
        first = await task.apply_async(dedupe_key="one")
        await eventually(lambda: contexts and contexts[0].is_abandoned)
        await (await app.task("later", lambda: 1).delay()).get(10)  # whatever the worker had to report is stored
        second = await task.apply_async(dedupe_key="one")
        release.set()
        assert second.is_duplicate
        with pytest.raises(TaskFailed, match="TimeLimitExceeded"):
            await first.get(10)


async def test_forbid_skips_slots_while_a_thread_is_past_its_limit(app):
    release, contexts = threading.Event(), []
    app.task("t", lambda ctx: contexts.append(ctx) or release.wait(20), time_limit=0.05)
    later = app.task("later", lambda: 1)
    beat, start = Beat(app), datetime.now(UTC)
    beat.schedule("often", "t", Schedule.every(2), concurrency_policy="Forbid")

    async def fire(slot):
        await beat.tick(start + timedelta(seconds=2 * slot))
        await (await later.delay()).get(10)  # the worker has taken whatever was fired

    async with running(app):
        for slot in range(5):
            await fire(slot)
            await eventually(lambda: all(ctx.is_abandoned for ctx in contexts))
        release.set()
        assert len(contexts) == 1
        with pytest.raises(TaskFailed, match="TimeLimitExceeded"):
            await app.result(contexts[0].id).get(10)
        await fire(5)
    assert len(contexts) == 2
