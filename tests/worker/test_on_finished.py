"""`on_finished` hears of every final outcome, as it is stored."""

import asyncio
import sys
from decimal import Decimal

import pytest
import redis

from gisila import GisilaQueue, TaskFailed, TaskRevoked, chord
from gisila.client.calls import later_call
from gisila.tasks import hooks
from gisila.testing import Harness
from gisila.worker import notices
from gisila.worker.completer import NOTICE_WEIGHT
from testbed.waiting import eventually
from tests.support.leaks import leaks
from tests.support.workers import running


@pytest.fixture
def outcomes(app):
    @app.task("price")
    async def price(*_, **__) -> Decimal:
        return Decimal("1.10")

    @app.task("bad", auto_retry=True, retry_backoff=0)
    async def bad(*_):
        raise ValueError("no luck")

    heard = []
    app.on_finished(heard.append)
    return heard


@pytest.fixture
def left_over(redis_url, namespace):
    with redis.Redis.from_url(redis_url, decode_responses=True) as client:
        yield lambda: (leaks(client, namespace), int(client.hget(f"{{{namespace}}}:budget", "notices") or 0))


async def work(app, **options):
    await app.worker(**options).work(with_hooks=False, until_idle=True)


async def assert_as_stored(app, outcomes, results):
    assert sorted(each.id for each in outcomes) == sorted(each.id for each in results)
    for outcome in outcomes:
        result = app.result(outcome.id)
        assert outcome.state == await result.state()
        if outcome.state == "success":
            assert (outcome.result, outcome.error) == (await result.get(0), None)
            continue
        with pytest.raises(TaskFailed) as raised:
            await result.get(0)
        assert (outcome.result, type(outcome.error), outcome.error.args) == (None, raised.type, raised.value.args)


async def test_each_way_to_end_is_heard_once_as_it_is_stored(app, outcomes, left_over):
    results = [
        await app.send("price", dedupe_key="k"),
        await app.send("bad", max_retries=2),
        await app.send("bad"),
        await app.send("price", expires=0),
        await app.send("unknown"),
        revoked := await app.send("price", countdown=3600),
        await app.send("price", queue="unserved"),
    ]
    await app.send("price", dedupe_key="k", task_id="duplicate")
    await revoked.revoke()
    await app.purge("unserved")
    await work(app, unknown_task_wait=0)
    await assert_as_stored(app, outcomes, results)
    kinds = sorted(each.error.type for each in outcomes if each.error)
    assert kinds == ["Expired", "Purged", "Revoked", "UnknownTask", "ValueError", "ValueError"]
    assert [each.result for each in outcomes if not each.error] == [Decimal("1.10")]
    await app.discard(*[each.id for each in results])
    await work(app)
    assert len(outcomes) == len(results)
    assert left_over() == ([], 0)


async def test_the_later_steps_of_a_failed_or_revoked_workflow_are_heard(app, outcomes, left_over):
    price, bad = app.sig("price").immutable(), app.sig("bad")
    failed = await (chord([bad, bad, price], price) | price).apply()
    revoked = await (price | chord([price, price], price)).apply()
    await revoked.steps[0].revoke()
    await work(app)
    await assert_as_stored(app, outcomes, failed.steps + revoked.steps)
    await app.discard(*[each.id for each in failed.steps])
    await work(app)
    assert len(outcomes) == 9
    assert left_over() == ([], 0)


async def test_a_task_that_expires_where_no_worker_claims_it_is_heard(app, outcomes, left_over):
    await app.pause(task="bad")
    async with running(app):
        unserved = await app.send("price", queue="unserved", expires=0.1)
        paused = await app.send("bad", expires=0.1)
        in_time = await app.send("price", queue="unserved", expires=3600)
        await eventually(lambda: len(outcomes) == 2, timeout=30)
    await assert_as_stored(app, outcomes, [unserved, paused])
    assert [each.error.type for each in outcomes] == ["Expired"] * 2
    assert await in_time.revoke()
    await app.resume(task="bad")
    await work(app)
    assert left_over() == ([], 0)


async def test_a_call_that_is_revoked_before_its_transaction_commits_is_heard(app, outcomes):
    handle, _ = later_call(app, "price", [], None, {"headers": {"job": 7}})
    await handle.revoke()
    await work(app)
    assert [(each.id, each.state, each.headers) for each in outcomes] == [(handle.id, "revoked", {"job": 7})]


async def test_a_replay_gives_each_step_a_new_outcome(app, outcomes):
    attempts = iter([0, 1])
    flaky = app.task("flaky", lambda: 1 / next(attempts))
    result = await (flaky.sig() | app.sig("price")).apply()
    await work(app)
    await app.replay(result.steps[0].id)
    await work(app)
    for step in result.steps:
        assert [each.state for each in outcomes if each.id == step.id] == ["failure", "success"]


@pytest.mark.parametrize("embedded", [False, True])
@pytest.mark.parametrize("headers", [{}, {"job": 7}, {"a": 1, "headers": {"b": 2}}, {"text": ',"headers":{\n'}])
async def test_the_hook_gets_the_headers_whatever_the_arguments_look_like(app, headers, embedded):
    app, heard = GisilaQueue.memory() if embedded else app, []
    app.on_finished(heard.append)
    task = app.task("any", lambda *_, **__: "x" * 200)
    for args, kwargs in [([], {}), (["x" * 20_000], {}), ([{"a": 1, "headers": {}}], {"a": 1, "headers": {"c": 3}})]:
        step = task.sig(*args, **kwargs).set(headers=headers)
        await chord(step, step).apply()
        await (await task.apply_async(args, kwargs, headers=headers)).revoke()
    await work(app)
    assert [each.headers for each in heard] == [headers] * 9


async def test_an_app_without_the_hook_stores_nothing_for_it(app, raw_redis, namespace):
    task = app.task("bad", lambda: 1 / 0)
    await task.delay()
    await (await task.delay()).revoke()
    await work(app)
    assert await app.dead_letters()
    assert [key for key in raw_redis.keys(f"{{{namespace}}}:*") if b"notice" in key or b"listen" in key] == []


async def test_apps_that_share_a_namespace_hear_only_of_their_own_tasks(app, outcomes, redis_url, left_over):
    other, hookless, heard = *(GisilaQueue.redis(redis_url, app.namespace) for _ in range(2)), []
    other.task("theirs", lambda: 1, queue="theirs")
    other.on_finished(heard.append)
    hookless.task("unheard", lambda: 1, queue="unheard")
    await work(other, queues=["theirs"])
    await work(hookless, queues=["unheard"])
    for name in ("price", "theirs", "unheard"):
        await (await app.send(name)).revoke()
    await work(app)
    await work(other, queues=["theirs"])
    assert ([each.task for each in outcomes], [each.task for each in heard]) == (["price"], ["theirs"])
    assert left_over() == ([], 0)
    await other.close()
    await hookless.close()


async def test_a_hook_that_raises_exits_or_hangs_is_logged_and_changes_nothing(app, caplog, monkeypatch, left_over):
    async def hangs(outcome):
        await asyncio.sleep(3600)

    async def exits(outcome):
        sys.exit(2)

    monkeypatch.setattr(hooks, "FINISHED_HOOK_SECONDS", 0.3)
    heard = []
    for hook in (lambda outcome: 1 / 0, hangs, exits, lambda outcome: sys.exit(2), heard.append):
        app.on_finished(hook)
    result = await app.task("one", lambda: 1).delay()
    await work(app)
    assert (await result.get(0), len(heard)) == (1, 1)
    raised = [each for each in caplog.records if each.getMessage().endswith("raised")]
    assert [each.exc_info[0] for each in raised] == [ZeroDivisionError, TimeoutError, SystemExit, SystemExit]
    assert {each.task_id for each in raised} == {result.id}
    assert left_over() == ([], 0)


async def test_a_worker_whose_hook_lags_stops_claiming_until_it_catches_up(app, monkeypatch):
    monkeypatch.setattr(notices, "MOST_OWED", 20 * NOTICE_WEIGHT)
    ran, heard, may_go = [], [], asyncio.Event()

    @app.on_finished
    async def slow(outcome):
        await may_go.wait()
        heard.append(outcome.id)

    @app.task("quick")
    async def quick():
        ran.append(1)

    await quick.delay_many([()] * 300)
    async with running(app, concurrency=4):
        await eventually(lambda: len(ran) >= 20)
        await asyncio.sleep(0.3)
        assert len(ran) < 50
        may_go.set()
        await eventually(lambda: len(ran) == 300)
    assert len(heard) == len(set(heard)) == 300  # a drain waits for the hooks


async def test_a_hook_that_is_registered_after_the_worker_started_does_not_stall_it(app, monkeypatch):
    monkeypatch.setattr(notices, "MOST_OWED", NOTICE_WEIGHT)
    task = app.task("one", lambda: 1)
    async with asyncio.timeout(4), running(app):
        await (await task.delay()).get()
        app.on_finished(lambda outcome: None)
        for _ in range(3):
            assert await (await task.delay()).get() == 1


async def test_the_harness_runs_the_hook_and_what_the_hook_sends():
    app, heard = GisilaQueue.memory(), []
    first, second = app.task("first", lambda: 1), app.task("second", lambda: 2, results=False)

    @app.on_finished
    async def follow_up(outcome):
        heard.append((outcome.task, outcome.result, type(outcome.error), outcome.finished_at))
        if outcome.task == "first":
            await second.delay()

    async with Harness(app) as harness:
        await (await first.delay()).revoke()
        await harness.run()
    assert heard == [("first", None, TaskRevoked, harness.now), ("second", None, type(None), harness.now)]
