"""What a handler raises decides its outcome, however the exception travels."""

import asyncio
import sys
from contextlib import suppress

import pytest

from gisila import RetryTask, TaskFailed
from tests.support.workers import running


async def fail(error):
    raise error


async def in_group(*coroutines):
    async with asyncio.TaskGroup() as group:
        for coroutine in coroutines:
            group.create_task(coroutine)


@pytest.mark.parametrize(
    "first_attempt",
    [
        lambda: in_group(fail(ConnectionError())),
        lambda: in_group(in_group(fail(ConnectionResetError()))),
        lambda: in_group(fail(KeyError()), fail(ConnectionError())),
        lambda: in_group(fail(RetryTask())),
    ],
)
async def test_an_exception_in_a_group_causes_a_retry(app, first_attempt):
    @app.task("t", max_retries=1, auto_retry=(ConnectionError,), retry_backoff=0)
    async def task(ctx):
        return ctx.retries or await first_attempt()

    async with running(app):
        assert await (await task.delay()).get(10) == 1


async def test_a_group_of_other_exceptions_causes_no_retry(app):
    @app.task("t", max_retries=1, auto_retry=(ConnectionError,), retry_backoff=0)
    async def task(ctx):
        return ctx.retries or await in_group(fail(KeyError()))

    async with running(app):
        with pytest.raises(TaskFailed, match="ExceptionGroup"):
            await (await task.delay()).get(10)


def swallows(ctx):
    with suppress(Exception):
        return ctx.retries or ctx.retry(0)


def translates(ctx):
    try:
        return ctx.retries or ctx.retry(0)
    except Exception as error:
        raise LookupError("translated") from error


async def gathers(ctx):
    await asyncio.gather(asyncio.to_thread(lambda: ctx.retries or ctx.retry(0)), return_exceptions=True)
    return ctx.retries


@pytest.mark.parametrize("has_hook", [False, True])
@pytest.mark.parametrize("handler", [swallows, translates, gathers])
async def test_a_retry_stands_even_if_the_handler_catches_it(app, handler, has_hook):
    seen = []

    def hook(ctx):
        try:
            yield
        except Exception as error:
            seen.append(ctx.will_retry(error))

    if has_hook:
        app.around_task(hook)
    task = app.task("t", handler, max_retries=1, retry_backoff=600)
    async with running(app):
        assert await (await task.delay()).get(10) == 1
    assert seen == [True] * has_hook


async def test_a_translated_retry_fails_the_task_if_none_is_left(app):
    async with running(app):
        with pytest.raises(TaskFailed, match="LookupError: translated"):
            await (await app.task("t", translates).delay()).get(10)


def always_swallows(ctx):
    with suppress(Exception):
        ctx.retry(0)
    return ctx.retries


async def always_swallows_in_loop(ctx):
    return always_swallows(ctx)


@pytest.mark.parametrize("has_hook", [False, True])
@pytest.mark.parametrize("handler", [always_swallows, always_swallows_in_loop])
async def test_a_return_after_a_caught_retry_stands_if_none_is_left(app, caplog, handler, has_hook):
    def hook(ctx):
        yield

    if has_hook:
        app.around_task(hook)
    async with running(app):
        assert await (await app.task("t", handler, max_retries=2).delay()).get(10) == 2
    assert caplog.text.count("the returned value is discarded") == 2


@pytest.mark.parametrize("depth", [1, 2])
async def test_an_exit_in_a_task_group_is_recorded_as_an_exit(app, depth):
    @app.task("t")
    async def task():
        inner = in_group(fail(SystemExit(2)))
        await (inner if depth == 1 else in_group(inner))

    async with running(app):
        with pytest.raises(TaskFailed, match=r"\ASystemExit: 2"):
            await (await task.delay()).get(10)


async def test_an_exit_in_a_subtask_spares_the_program_that_runs_the_worker(app):
    async def leave():
        sys.exit(2)

    @app.task("t")
    async def task():
        asyncio.create_task(leave()).cancel()  # which must not warn that it was never awaited
        await asyncio.gather(leave())

    async with running(app):
        async with running(app, queues=["other"]):
            await (await app.task("other", lambda: 1, queue="other").delay()).get(10)
        with pytest.raises(TaskFailed, match="SystemExit: 2"):
            await (await task.delay()).get(10)
    assert asyncio.get_running_loop().get_task_factory() is None


async def test_the_task_factory_of_the_program_still_makes_the_tasks_of_handlers(app):
    loop, made = asyncio.get_running_loop(), []

    def factory(loop, coroutine, **options):
        made.append(asyncio.Task(coroutine, loop=loop, **options))
        return made[-1]

    @app.task("t")
    async def task():
        subtask = asyncio.create_task(asyncio.sleep(0))
        await subtask
        return [asyncio.current_task() in made, subtask in made]

    loop.set_task_factory(factory)
    async with running(app):
        assert await (await task.delay()).get(10) == [True, True]
    assert loop.get_task_factory() is factory
    loop.set_task_factory(None)


async def test_an_exception_that_cannot_be_formatted_still_fails_its_task(app):
    def handler():
        raise SyntaxError("odd", ("file", 1, "not an offset", 5))

    async with running(app):
        with pytest.raises(TaskFailed, match="SyntaxError"):
            await (await app.task("t", handler).delay()).get(10)
