import asyncio
import json
from datetime import date

import pytest

from gisila import ArgumentError, GisilaQueue, TaskFailed, TaskRevoked, chain, chord, group
from gisila.store.memory import read_memory
from gisila.store.tasks.demand import read_demand
from gisila.store.workers import leases
from testbed.redis_server import RedisServer
from testbed.redis_setups import client_of
from testbed.waiting import eventually
from tests.support.recording import record_calls
from tests.support.workers import running


@pytest.fixture
def tasks(app):
    class Tasks:
        calls = []  # noqa: RUF012

        @app.task("add")
        async def add(a: int, b: int) -> int:
            Tasks.calls.append((a, b))
            return a + b

        @app.task("total")
        def total(numbers: list[int]) -> int:
            Tasks.calls.append(numbers)
            return sum(numbers)

        @app.task("fail")
        async def fail(*_):
            raise ValueError("broken step")

    return Tasks


async def outcome(app, workflow):
    async with running(app):
        return await (await workflow.apply()).get(30)


def leftovers(raw_redis, app):
    kinds = ("tasks", "payloads", "group:*", "members:*", "stag*", "stale", "revoked")
    return [key for kind in kinds for key in raw_redis.keys(f"{{{app.namespace}}}:{kind}")]


async def test_a_chain_passes_each_result_on(app, tasks):
    assert await outcome(app, chain(tasks.add.sig(1, 2), tasks.add.sig(10), tasks.add.sig(b=100))) == 113
    assert await outcome(app, tasks.add.sig(1, 2) | tasks.add.sig(5, 5).immutable() | app.sig("add", 1)) == 11


def long_chain(tasks, middle):
    """Adds 100 before `middle` and 100 after it, the last 50 inside a group."""
    ones = [tasks.add.sig(1)] * 50
    return chain(tasks.add.sig(0, 0), *ones, *ones, middle, *ones, group(chain(ones)), tasks.total.sig())


async def test_a_long_chain_runs_in_order_with_groups_and_retries(app, tasks, raw_redis):
    flaky = app.task("flaky", lambda ctx, number: number if ctx.retries else ctx.retry(countdown=0), max_retries=1)
    middle = chain(flaky.sig(), group(tasks.add.sig(0), tasks.add.sig(0)), tasks.total.sig())
    assert await outcome(app, long_chain(tasks, middle)) == 300
    assert [call[0] for call in tasks.calls if call[1:] == (1,)] == [*range(100), *range(200, 300)]
    assert leftovers(raw_redis, app) == []


async def test_a_long_chain_sends_bytes_in_proportion_to_its_length(tmp_path):
    with RedisServer(tmp_path) as server, client_of(server) as client:
        app = GisilaQueue.redis(server.url)
        step = app.task("step", lambda number, text: number + text.count("\n"))

        async def traffic(length):
            before = client.info()["total_net_input_bytes"]
            assert await outcome(app, chain(step.sig(0, "\n"), *[step.sig("é \n" * 300)] * length)) == 300 * length + 1
            return client.info()["total_net_input_bytes"] - before

        assert await traffic(40) * 12 > await traffic(400)
        await app.close()


async def test_a_long_chain_fails_to_its_end_and_is_resumed_by_a_replay(app, tasks, raw_redis):
    divisors = [0, 2]
    divide = app.task("divide", lambda number: number // divisors.pop(0))
    async with running(app):
        sent = await long_chain(tasks, divide.sig()).apply()
        with pytest.raises(TaskFailed) as caught:
            await sent.get(30)
        assert "ZeroDivisionError" in caught.value.traceback
        assert [await step.state() for step in sent.steps] == ["success"] * 101 + ["failure"] * 102
        assert await app.replay(sent.steps[101].id) == 1
        assert await sent.get(30) == 150
    assert leftovers(raw_redis, app) == []


@pytest.mark.parametrize("how", ["revoke", "purge"])
async def test_a_long_chain_that_is_stopped_leaves_nothing(app, tasks, raw_redis, how):
    async with running(app):
        sent = await long_chain(tasks, tasks.add.sig(0).set(countdown=3600)).apply()
        await eventually(lambda: sent.steps[101].state_sync() == "scheduled")
        await (sent.revoke() if how == "revoke" else app.purge("default"))
        await eventually(lambda: not leftovers(raw_redis, app))
    assert [await step.state() for step in sent.steps] == ["success"] * 101 + ["revoked"] * 102


async def test_purging_long_chains_takes_several_short_scripts(app, tasks, raw_redis):
    sent = [await long_chain(tasks, tasks.add.sig(0)).apply() for _ in range(5)]
    await tasks.add.delay_many([(1, 1)] * 600)
    calls = record_calls(app.store)
    assert await app.purge("default") == 605
    assert sum(call.script == "purge" for call in calls) >= 3
    assert ([await each.state() for each in sent], leftovers(raw_redis, app)) == (["revoked"] * 5, [])


async def test_a_group_keeps_its_order(app, raw_redis):
    @app.task("day")
    async def day(number: int) -> date:
        await asyncio.sleep((5 - number) / 100)
        return date(2030, 1, number)

    assert await outcome(app, group(day.sig(n) for n in range(1, 5))) == [date(2030, 1, n) for n in range(1, 5)]
    assert leftovers(raw_redis, app) == []


async def test_a_large_chord_fires_once(app, tasks):
    assert await outcome(app, chord((tasks.add.sig(n, 0) for n in range(2500)), tasks.total.sig())) == sum(range(2500))
    assert [call for call in tasks.calls if isinstance(call, list)] == [list(range(2500))]


async def test_workflows_nest(app, tasks):
    add, total = tasks.add, tasks.total
    inner = chord([add.sig(1), add.sig(2)], total.sig())
    workflow = chain(add.sig(1, 1), group(add.sig(10) | add.sig(100), inner, group(add.sig(0), add.sig(5))))
    assert await outcome(app, workflow) == [112, 7, [2, 7]]


async def test_an_empty_group_gives_an_empty_list(app, tasks):
    assert await outcome(app, chord([], tasks.total.sig())) == 0
    assert await outcome(app, tasks.add.sig(1, 1) | group()) == []
    assert await (await group([]).apply()).get() == group().apply_sync().get_sync() == []


async def test_a_step_must_be_able_to_restore_the_result_before_it(app):
    @app.task("day")
    def day() -> date:
        return date(2030, 1, 2)

    @app.task("years")
    def years(days: list[date]) -> list[int]:
        return [each.year for each in days]

    untyped = app.task("untyped", lambda value: value)
    for workflow in (day.sig() | untyped.sig(), chord([day.sig()], untyped.sig()), day.sig() | group(untyped.sig())):
        with pytest.raises(ArgumentError, match=r"'value' of untyped needs an annotation.*\(date\)"):
            await workflow.apply()
    assert await outcome(app, chord([day.sig()], years.sig()) | untyped.sig()) == [2030]


@pytest.mark.parametrize("length", [100, 1000, 200_000])
async def test_the_members_of_a_group_share_the_result_before_them(app, raw_redis, length):
    is_down = [True]

    @app.task("measure")
    async def measure(text, number):
        if number == 1 and is_down:
            raise ConnectionError
        return len(text) + number

    text, alone = app.task("text", lambda: "x" * length), app.task("alone", lambda *args: len(args))
    members = [*(measure.sig(number) for number in range(200)), alone.sig().immutable()]
    async with running(app):
        sent = await (text.sig() | group(members)).apply()
        (letter,) = await eventually(app.dead_letters)
        assert json.loads(letter.message)["args"] == ["x" * length, 1]
        is_down.clear()
        await app.replay(letter.id)
        assert await sent.get(30) == [*range(length, length + 200), 0]
    assert leftovers(raw_redis, app) == raw_redis.keys(f"{{{app.namespace}}}:input:*") == []


async def test_too_much_data_for_a_group_makes_a_dead_letter_that_names_the_limit(app, tasks, raw_redis, caplog):
    big = app.task("big", lambda *_: "x" * 100_000, results=False)
    workflow = chord([big.sig()] * 400, big.sig())
    async with running(app):
        sent = await workflow.apply()
        await eventually(app.dead_letters)
        with pytest.raises(TaskFailed, match=r"GroupTooLarge.*32 MiB"):
            await app.result(sent.id).get(60)
        assert await (await tasks.add.delay(1, 1)).get(30) == 2
    (letter,) = await app.dead_letters()
    assert "32 MiB" in letter.error.message
    assert "32 MiB" in caplog.text
    assert (await app.store.run(read_memory())).usage.total < 100_000
    await app.discard(letter.id)
    assert leftovers(raw_redis, app) == []


async def test_steps_take_options(app):
    where = app.task("where", lambda ctx, *_: [ctx.queue, ctx.max_retries, ctx.headers])
    step = where.sig().set(queue="far", max_retries=4, headers={"h": 1}, countdown=0.05)
    async with running(app, queues=["default", "far"]):
        assert await (where.sig() | step).apply_sync().get(10) == ["far", 4, {"h": 1}]


async def test_results_pass_between_steps_that_keep_none(app):
    quiet, last = app.task("quiet", lambda: 4, results=False), app.task("last", lambda parts: parts)
    assert await outcome(app, chord([quiet.sig(), quiet.sig()], last.sig())) == [4, 4]


async def test_a_failed_step_fails_what_waits_on_it(app, tasks, raw_redis):
    add, fail, total = tasks.add, tasks.fail, tasks.total
    async with running(app):
        sent = await chain(chord([add.sig(1, 1), fail.sig() | add.sig(1)], total.sig()), add.sig(1)).apply()
        with pytest.raises(TaskFailed, match="ValueError: broken step") as caught:
            await sent.get(10)
        await sent.steps[0].get(10)
    assert "in fail" in caught.value.traceback
    assert [await step.state() for step in sent.steps] == ["success"] + ["failure"] * 4
    (letter,) = await app.dead_letters()
    assert (letter.task, await app.discard(letter.id)) == ("fail", 1)
    assert (tasks.calls, leftovers(raw_redis, app), await sent.state()) == ([(1, 1)], [], "failure")


async def test_replaying_the_failed_members_of_a_chord_resumes_it(app, tasks, raw_redis):
    broken = {1, 3}
    member = app.task("member", lambda number: number // (number not in broken))
    async with running(app):
        sent = await chord([member.sig(n) for n in range(5)], tasks.total.sig()).apply()
        await eventually(lambda: len(app.dead_letters_sync()) == 2)
        broken.clear()
        assert await app.replay(sent.steps[1].id) == 1
        assert await sent.steps[1].get(10) == 1
        with pytest.raises(TaskFailed):
            await sent.get(10)
        assert await app.replay(sent.steps[3].id) == 1
        assert await sent.get(10) == 10
    assert (tasks.calls, leftovers(raw_redis, app)) == ([[0, 1, 2, 3, 4]], [])


async def test_replaying_a_failed_step_resumes_its_chain(app, tasks):
    divisors = [0, 2]
    divide = app.task("divide", lambda number: number // divisors.pop(0))
    async with running(app):
        sent = await chain(tasks.add.sig(4, 4), divide.sig(), tasks.add.sig(1)).apply()
        with pytest.raises(TaskFailed):
            await sent.get(10)
        assert await app.replay(sent.steps[1].id) == 1
        assert await sent.get(10) == 5


@pytest.mark.parametrize("how", ["revoke", "revoke one", "purge"])
async def test_revoking_ends_the_whole_workflow(app, tasks, raw_redis, how):
    sent = await chord([tasks.add.sig(1, 1), tasks.add.sig(2, 2).set(countdown=3600)], tasks.total.sig()).apply()
    await {"revoke": sent.revoke, "revoke one": sent.steps[1].revoke, "purge": lambda: app.purge("default")}[how]()
    async with running(app):
        with pytest.raises(TaskRevoked):
            await sent.get(10)
        await eventually(lambda: not leftovers(raw_redis, app))
    assert tasks.calls in ([], [(1, 1)])


async def test_a_redelivered_step_neither_forks_a_chain_nor_fires_a_chord_early_or_twice(app, tasks):
    started, release = [], asyncio.Event()

    @app.task("slow")
    async def slow(ctx) -> int:
        started.append(ctx.deliveries)
        while not release.is_set():  # outlives its lease, as a frozen worker would
            try:
                await release.wait()
            except asyncio.CancelledError:
                continue
        return ctx.deliveries

    sent = await chord([slow.sig() | tasks.add.sig(10), tasks.add.sig(0, 0)], tasks.total.sig()).apply()
    async with running(app, lease=1) as worker, running(app, lease=1) as other:
        await eventually(lambda: started and tasks.calls)
        await sent.steps[2].get(10)
        for each in (worker, other):
            await app.store.run(
                leases.recover(each.session.worker_id, leases.RecoveryCause("frozen"), only_if_expired=False)
            )
        await eventually(lambda: len(started) > 1)
        assert await sent.state() == "pending"
        release.set()
        assert await sent.get(10) == 10 + started[-1]
    assert tasks.calls == [(0, 0), (started[-1], 10), [10 + started[-1], 0]]


def test_a_bad_workflow_is_refused_whole(app, tasks):
    add = tasks.add
    nested = add.sig(1, 2)
    for _ in range(21):
        nested = group(nested)
    refusals = {
        "too many positional": lambda: chain(add.sig(1, 2), add.sig(1, 2)),
        "missing a required": lambda: group(add.sig(1, 2), add.sig(1)),
        "argument 'b'": lambda: chain(add.sig(1, 2), add.sig("x")),
        "made of signatures": lambda: chain(add, add),
        "one app": lambda: chain(add.sig(1, 2), GisilaQueue.from_env().sig("t")),
        "no task": lambda: group(group()),
        "chains and groups": lambda: chord([add.sig(1, 1)], [add.sig(1), add.sig(2)]),
        "1 to 10000 steps": lambda: chain([add.sig(1)] * 10_001),
        "20 deep": lambda: nested,
    }
    for words, build in refusals.items():
        with pytest.raises(ArgumentError, match=words):
            build().apply_sync()
    assert app.store.run_sync(read_demand()).queues == {}
