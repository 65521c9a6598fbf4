"""`task_defaults`, `before_send`, time limits on a call, and `result.progress()`."""

import asyncio
from datetime import timedelta

import pytest

from gisila import ArgumentError, GisilaQueue, Progress, TaskFailed, group
from gisila.testing import Harness
from testbed.waiting import eventually
from tests.support.workers import running


def test_a_task_takes_the_defaults_that_it_does_not_set():
    defaults = {"max_retries": 3, "time_limit": 60, "queue": "bulk"}
    app = GisilaQueue.memory(task_defaults=defaults)
    defaults["max_retries"] = 9
    plain = app.task("plain", lambda: None).definition
    own = app.task("own", lambda: None, max_retries=0, time_limit=None).definition
    assert (plain.max_retries, plain.time_limit, plain.queue) == (3, timedelta(seconds=60), "bulk")
    assert (own.max_retries, own.time_limit, own.queue) == (0, None, "bulk")


@pytest.mark.parametrize(
    ("defaults", "problem"),
    [({"retries": 1}, "'retries' is not an option"), ({"time_limit": 0}, "more than zero"), ([], "is a dict")],
)
def test_bad_defaults_are_refused_with_the_app(defaults, problem):
    with pytest.raises(ArgumentError, match=problem):
        GisilaQueue.from_env(task_defaults=defaults)


async def test_limits_on_a_call_a_step_or_many_calls_override_the_tasks_own():
    app = GisilaQueue.memory()

    @app.task("nap", time_limit=0.02, soft_time_limit=0.01)
    async def nap(ctx, seconds: float) -> bool:
        await asyncio.sleep(seconds)
        return ctx.soft_time_limit_exceeded

    longer = {"time_limit": 30, "soft_time_limit": timedelta(seconds=20)}
    async with Harness(app) as harness:
        saved = [
            await nap.apply_async([0.1], **longer),
            await nap.sig(0.1).set(**longer).apply(),
            *await nap.delay_many([(0.1,)], **longer),
        ]
        warned = await nap.apply_async([0.1], time_limit=30)
        cut = await nap.apply_async([30], time_limit=0.05)
        await harness.run()
        assert [await each.get(0) for each in [*saved, warned]] == [False, False, False, True]
        with pytest.raises(TaskFailed, match=r"time limit of 0\.05 s"):
            await cut.get(0)


@pytest.mark.parametrize("limit", [0, -1, float("nan"), "5"])
@pytest.mark.parametrize("name", ["time_limit", "soft_time_limit"])
def test_a_bad_limit_is_refused(name, limit):
    with pytest.raises((ArgumentError, TypeError), match=name):
        GisilaQueue.memory().send_sync("any", **{name: limit})


async def test_a_handle_gives_the_progress_of_a_task_only_while_it_runs(app):
    may_end = asyncio.Event()

    @app.task("export")
    async def export(ctx) -> None:
        ctx.progress(3, 10, "rows")
        await may_end.wait()

    result = await export.delay()
    assert await result.progress() is None
    async with running(app, lease=1):
        assert await eventually(result.progress) == result.progress_sync() == Progress(3, 10, "rows")
        may_end.set()
        await result.get(10)
        assert await result.progress() is None


async def test_before_send_adds_headers_to_every_kind_of_call():
    app, seen, own = GisilaQueue.memory(), {}, {"own": [1]}

    @app.task("note")
    async def note(ctx, *_, **__) -> None:
        seen[ctx.id] = ctx.headers
        if ctx.arg(0) == "fail":
            raise ValueError

    @app.before_send
    def stamp(call):
        call.headers["call"] = [call.id, call.task, call.queue, list(call.args), dict(call.kwargs)]
        call.headers.get("own", []).append(2)

    async with Harness(app) as harness:
        first = await note.apply_async([1], {"k": 2}, headers=own)
        await app.send("note", task_id="mine")
        many = await note.delay_many([(1,), (2,)], headers=own)
        await group(note.sig(), note.sig()).apply()
        note.apply_async_sync(["fail"], on_error=note.sig())
        await harness.run()
    assert len(seen) == 8
    assert all(headers["call"][0] == task_id for task_id, headers in seen.items())
    assert seen[first.id] == {"own": [1, 2], "call": [first.id, "note", "default", [1], {"k": 2}]}
    assert [(seen[each.id]["own"], seen[each.id]["call"][3]) for each in many] == [([1, 2], [1]), ([1, 2], [2])]
    assert own == {"own": [1]}


@pytest.mark.parametrize("spoil", [lambda headers: 1 / 0, lambda headers: headers.update(bad=object())])
async def test_a_send_hook_that_fails_is_logged_and_the_call_goes_without_its_changes(spoil, caplog):
    app = GisilaQueue.memory()
    headers_of = app.task("headers", lambda ctx: ctx.headers)
    app.before_send(lambda call: call.headers.update(first=1))
    app.before_send(lambda call: (call.headers.update(half=1), spoil(call.headers)))
    app.before_send(lambda call: call.headers.update(last=1))
    async with Harness(app) as harness:
        result = await headers_of.delay()
        await harness.run()
        assert await result.get(0) == {"first": 1, "last": 1}
    assert caplog.text.count("the before_send hook") == 1


def test_a_hook_that_could_never_run_is_refused():
    async def waits(call): ...

    def yields(outcome):
        yield

    app = GisilaQueue.memory()
    for register, hook in [(app.before_send, waits), (app.before_send, lambda: 0), (app.on_finished, yields)]:
        with pytest.raises(ArgumentError, match=register.__name__):
            register(hook)
