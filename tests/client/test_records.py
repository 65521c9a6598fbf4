"""A task is found, inspected and revoked by its id, which its caller may choose."""

import asyncio
from uuid import uuid4

import pytest

import gisila
from gisila import ArgumentError, GisilaQueue, ResultExpired, TaskFailed, TaskRevoked, errors
from gisila.client.calls import later_call
from gisila.store.tasks.demand import read_demand
from gisila.store.tasks.results import inspect_task
from testbed.redis_server import RedisServer
from testbed.redis_setups import client_of
from testbed.waiting import eventually
from tests.support.workers import running


@pytest.fixture
def echo(app):
    @app.task("echo")
    async def echo(value):
        return value

    return echo


@pytest.fixture
def silent(redis_url, namespace):
    app = GisilaQueue.redis(redis_url, namespace, results=False)
    yield app
    app.close_sync()


def demand(app):
    return app.store.run_sync(read_demand(["default"])).queues["default"]


async def test_a_task_in_the_middle_of_a_backlog_shows_its_arguments_and_leaves_the_counts_at_once(app, echo):
    sent = await echo.delay_many([(n,) for n in range(5000)])
    later = await echo.apply_async(["later"], countdown=3600)
    found = await app.store.run(inspect_task(sent[2500].id))
    assert (found.state, found.queue, found.message.args) == ("pending", "default", [2500])
    assert (await sent[2500].revoke(), await later.revoke(), await sent[2500].revoke()) == (True, True, False)
    assert (demand(app).ready, demand(app).delayed, await sent[2500].state()) == (4999, 0, "revoked")
    async with running(app):
        assert await sent[-1].get(30) == 4999
    with pytest.raises(TaskRevoked):
        await sent[2500].get(0)


async def test_finding_a_task_costs_redis_the_same_behind_any_backlog(tmp_path):
    with RedisServer(tmp_path) as server, client_of(server) as client:
        app = GisilaQueue.redis(server.url)

        async def commands(backlog, queues):
            for number in range(queues):
                await app.send("t", queue=f"q{number}")
            sent = await app.task(f"t{backlog}", lambda: None).delay_many([()] * backlog)
            await sent[1].revoke()
            before = client.info()["total_commands_processed"]
            await sent[backlog // 2].state()
            await sent[backlog // 2].revoke()
            return client.info()["total_commands_processed"] - before

        few = await commands(10, 0)
        assert await commands(20_000, 200) <= few + 10  # the first result in a bucket costs a few more
        await app.close()


async def test_revoking_what_has_run_or_was_never_sent_says_so_and_leaves_no_mark(silent):
    ran = []
    task = silent.task("t", ran.append)
    async with running(silent):
        sent = await task.delay(1)
        await eventually(lambda: ran and not demand(silent).running)
        assert (await sent.revoke(), await silent.result("order-7").revoke()) == (False, False)
        await task.apply_async([2], task_id="order-7")
        await eventually(lambda: ran == [1, 2])


async def test_a_dead_letter_whose_id_was_revoked_is_still_replayed(silent):
    divisors = [0, 1]
    task = silent.task("t", lambda: 1 / divisors.pop(0))
    async with running(silent):
        sent = await task.delay()
        await eventually(silent.dead_letters)
        assert (await sent.revoke(), await silent.replay(sent.id)) == (False, 1)
        await eventually(lambda: not divisors)


async def test_an_id_is_a_duplicate_only_while_its_task_is_unfinished(app, echo):
    racing = await asyncio.gather(*(echo.apply_async([n], task_id="order:4711") for n in range(5)))
    assert [(each.id, each.is_duplicate) for each in racing] == [("order:4711", n > 0) for n in range(5)]
    async with running(app):
        assert await app.result("order:4711").get(10) == 0
    again = await echo.apply_async(["again"], task_id="order:4711")
    assert (again.is_duplicate, await again.state()) == (False, "pending")
    async with running(app):
        assert await again.get(10) == "again"


async def test_an_id_that_was_revoked_in_a_backlog_runs_once_when_it_is_used_again(app):
    ran = []
    task = app.task("t", ran.append)
    for name in ("first", "id", "last"):
        await task.apply_async([name], task_id=name)
    await app.result("id").revoke()
    await task.apply_async(["again"], task_id="id")
    assert demand(app).ready == 3
    async with running(app, concurrency=1):
        await eventually(lambda: not (demand(app).ready or demand(app).running))
    assert sorted(ran) == ["again", "first", "last"]


async def test_using_the_id_of_a_dead_letter_keeps_the_letter(app):
    invert = app.task("invert", lambda number: 1 / number)
    async with running(app):
        with pytest.raises(TaskFailed):
            await (await invert.apply_async([0], task_id="job")).get(10)
        assert await (await invert.apply_async([2], task_id="job")).get(10) == 0.5
    (letter,) = await app.dead_letters()
    assert letter.id.startswith("job:")
    assert b'"args":[0]' in letter.message


async def test_a_uuid_is_an_id(app, echo):
    own = uuid4()
    assert (await echo.apply_async([1], task_id=own)).id == str(own)
    async with running(app):
        assert await app.result(own).get(10) == 1


@pytest.mark.parametrize("task_id", ["", "a b", 'a"b', "x" * 129, "é", "a\n", 7, b"id"])
def test_a_bad_id_is_refused(echo, task_id):
    with pytest.raises(ArgumentError, match="a task id is"):
        echo.apply_sync([1], task_id=task_id)


async def test_waiting_for_an_id_that_was_never_sent_ends_at_once(app):
    with pytest.raises(ResultExpired, match="never sent"):
        await app.result("order-1").get()


@pytest.mark.parametrize("is_waiting_already", [False, True])
async def test_an_id_that_was_read_before_its_call_proved_a_duplicate_leads_to_the_outcome(
    app, echo, is_waiting_already
):
    await echo.apply_async(["first"], dedupe_key="key")
    handle, send = later_call(app, "echo", ["second"], None, {"dedupe_key": "key"})
    elsewhere = app.result(handle.id)
    waiting = asyncio.create_task(app.result(handle.id).get(10)) if is_waiting_already else None
    await asyncio.sleep(0.05)
    send()
    async with running(app):
        await handle.get(10)
    assert (await elsewhere.state(), await (waiting or elsewhere.get(10))) == ("success", "first")


def test_every_error_that_a_caller_can_meet_is_exported():
    defined = {name for name, value in vars(errors).items() if getattr(value, "__module__", "") == errors.__name__}
    assert defined - set(gisila.__all__) == {"LeaseLost"}  # it never leaves the worker
