"""Hooks that hang or lag hold a worker up only for a time, and the worker says so."""

import asyncio
import threading
from contextlib import suppress

import pytest

from gisila.tasks import hooks
from gisila.worker import health, notices
from gisila.worker.completer import NOTICE_WEIGHT
from gisila.worker.worker import WorkerWedged
from testbed.waiting import eventually
from tests.support.workers import running


@pytest.fixture(params=["plain", "stubborn", "returns_coroutine"])
async def hung(request, app, monkeypatch):
    """Registers a hook that hangs on the outcomes of the task `bad`, until the event is set."""
    may_end = threading.Event()

    async def stubborn(outcome):
        while outcome.task == "bad" and not may_end.is_set():
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0.02)

    def plain(outcome):
        if outcome.task == "bad":
            may_end.wait()

    def returns_coroutine(outcome):
        return stubborn(outcome)

    app.on_finished({each.__name__: each for each in (plain, stubborn, returns_coroutine)}[request.param])
    monkeypatch.setattr(hooks, "FINISHED_HOOK_SECONDS", 0.3)
    yield may_end
    may_end.set()


async def test_hung_hooks_give_up_their_places_at_the_time_limit(app, hung, monkeypatch, caplog):
    monkeypatch.setattr(notices, "MOST_OWED", 5 * NOTICE_WEIGHT)
    heard = []
    app.on_finished(heard.append)
    await app.task("bad", lambda: None).delay_many([()] * 2)
    await app.task("quick", lambda: None).delay_many([()] * 30)
    async with running(app, concurrency=2) as worker:
        await eventually(lambda: len(heard) == 32)
        assert len(worker.session.notices.runner.overdue) == 2
        hung.set()
        await eventually(lambda: not worker.session.notices.runner.overdue)
    assert "has run for 0.3 s" in caplog.text


@pytest.mark.parametrize(("limit", "count"), [("ALL_OVERDUE_SECONDS", 2), ("ANY_OVERDUE_SECONDS", 1)])
async def test_hung_hooks_wedge_the_worker(app, hung, monkeypatch, limit, count):
    monkeypatch.setattr(health, limit, 0.1)
    await app.task("bad", lambda: None).delay_many([()] * count)
    with pytest.raises(WorkerWedged, match="on_finished hooks do not stop"):
        await asyncio.wait_for(app.worker(concurrency=2).run(), 15)


async def test_a_worker_claims_few_tasks_at_a_time_while_their_results_are_large(app):
    ran, may_end = [], asyncio.Event()

    @app.on_finished
    async def slow(outcome):
        if len(ran) > 1:
            await may_end.wait()

    @app.task("big")
    async def big():
        ran.append(1)
        return "x" * 1_000_000

    async with running(app, concurrency=32):
        await (await big.delay()).get(10)
        await asyncio.sleep(1.1)  # for the claim that was already waiting in Redis to end
        await big.delay_many([()] * 20)
        await eventually(lambda: len(ran) > 4)
        await asyncio.sleep(0.5)
        count = len(ran)
        may_end.set()
    assert count <= 10


@pytest.mark.parametrize(("size", "concurrency"), [(1_100_000, 16), (2_200_000, 8), (4_100_000, 4)])
async def test_large_results_hold_claims_back_while_their_hooks_run(app, monkeypatch, caplog, size, concurrency):
    monkeypatch.setattr(notices, "_WARN_AFTER", 0.2)
    started, may_end = [], asyncio.Event()

    @app.on_finished
    async def slow(outcome):
        started.append(outcome.id)
        await may_end.wait()

    big = app.task("big", lambda: "x" * size)
    async with running(app, concurrency=concurrency):
        for _ in range(concurrency // 4):
            await (await big.delay()).get(10)
        await eventually(lambda: len(started) == concurrency // 4 and "hooks are behind" in caplog.text)
        await asyncio.sleep(1.1)  # for the claim that was already waiting in Redis to end
        held = await big.delay()
        await asyncio.sleep(0.3)
        assert await held.state() == "pending"
        may_end.set()
        await held.get(10)
