"""Runs the examples of the task guide and of the Celery table."""

import ast
import asyncio
import inspect
import re
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest
import sentry_sdk
from sentry_sdk.transport import Transport

from gisila import GisilaQueue, TaskFailed
from gisila.store.tasks.demand import read_demand
from tests.support.pages import blocks
from tests.support.workers import running


async def execute(source, scope):
    outcome = eval(compile(source, "<docs>", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), scope)
    if inspect.iscoroutine(outcome):
        await outcome


@contextmanager
def worker_in_a_thread(app):
    """The examples make blocking calls, so the worker needs a loop of its own."""
    done = threading.Event()

    async def work():
        async with running(app):
            await asyncio.to_thread(done.wait)

    thread = threading.Thread(target=lambda: asyncio.run(work()))
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        app.close_sync()


@pytest.fixture
def docs(pytestconfig, monkeypatch, tmp_path, redis_url, namespace):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GISILA_REDIS_URL", redis_url)
    monkeypatch.setenv("GISILA_NAMESPACE", namespace)
    return pytestconfig.rootpath / "docs"


@pytest.fixture
def sentry_events():
    class Collector(Transport):
        def capture_envelope(self, envelope):
            events.extend(filter(None, [envelope.get_event()]))

    events = []
    sentry_sdk.init(dsn="http://key@127.0.0.1:1/1", transport=Collector, default_integrations=False)
    yield events
    sentry_sdk.get_global_scope().set_client(None)


async def test_the_task_guide(docs, monkeypatch, sentry_events):
    app, scope = GisilaQueue.from_env(), {}
    apps, from_env = iter([app]), GisilaQueue.from_env
    monkeypatch.setattr(GisilaQueue, "from_env", lambda **settings: next(apps, None) or from_env(**settings))
    with worker_in_a_thread(app):
        for block in blocks(docs / "tasks.md", "python"):
            await execute(block, scope)

    async with running(app):
        failing = await scope["count_orders"].delay()
        with pytest.raises(TaskFailed, match="no such table"):
            await failing.get(30)
        with closing(sqlite3.connect("shop.db")) as database:
            database.executescript("create table orders (id); insert into orders values (1), (2)")
        assert await (await scope["count_orders"].delay()).get(30) == 2
        assert await (await scope["fetch"].delay(1)).get(30) == "order 1"
        assert scope["database"].pool.checkedin() == 1
    assert scope["database"].pool.checkedin() == 0
    assert [event["tags"] for event in sentry_events] == [{"task": "orders.count", "task_id": failing.id}]

    await execute(blocks(docs / "tasks.md", "py")[-1], scope)
    await asyncio.to_thread(scope["test_a_countdown"])
    app.close_sync()


async def test_the_celery_table(docs, redis_url):
    page, scope = docs / "celery.md", {"url": redis_url, "handler": lambda a, b: a + b}
    first, *rest = re.findall(r"\| `([^`]+)` \|$", page.read_text(), re.MULTILINE)
    await execute(blocks(page, "python")[0] + first, scope)
    app = scope["app"]
    with worker_in_a_thread(app):
        for example in rest:
            await execute(example, scope)
        assert scope["result"].state_sync() == "revoked"
    await app.worker().work(with_hooks=False, until_idle=True)
    counters = (await app.store.run(read_demand())).queues["default"].counters
    assert (len(rest), counters.runs, counters.failed) == (20, 17, 0)
    app.close_sync()
