import asyncio
import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from gisila import (
    ArgumentError,
    GisilaQueue,
    ResultExpired,
    ResultTimeout,
    StoreUnavailable,
    TaskFailed,
    TaskRevoked,
    group,
)
from gisila.store.tasks import results
from gisila.store.tasks.demand import read_demand
from testbed.redis_server import free_port
from testbed.waiting import eventually
from tests.support.workers import running


@pytest.fixture
def add(app):
    @app.task("math.add")
    async def add(a: int, b: int) -> int:
        return a + b

    return add


def ready(app, queue="default"):
    return app.store.run_sync(read_demand([queue])).queues[queue].ready


async def test_every_way_to_call(app, add):
    async with running(app):
        sent = [
            await add.delay(2, 3),
            await add.delay(2, b=3),
            await add.apply_async([2], {"b": 3}),
            await app.send("math.add", args=[2, 3]),
            *await add.delay_many([(2, 3), {"a": 1, "b": 4}]),
            add.delay_sync(2, 3),
            add.apply_async_sync([2, 3]),
            app.send_sync("math.add", [2, 3]),
            *add.delay_many_sync([[2, 3]]),
        ]
        assert [await each.get(timeout=10) for each in sent] == [5] * 10
    assert [each.get_sync(0) for each in sent] == [5] * 10
    assert await sent[0].get(0) == 5


async def test_the_embedded_store_runs_tasks():
    app = GisilaQueue.memory()
    double = app.task("double", lambda number: number * 2)
    async with running(app):
        assert await (await double.delay(4)).get(10) == 8
        assert await asyncio.to_thread(lambda: double.delay_sync(5).get_sync(10)) == 10


def test_without_a_loop_the_async_forms_name_the_sync_ones(app, add):
    calls = {
        "delay_sync": lambda: add.delay(1, 2),
        "apply_async_sync": lambda: add.apply_async([1, 2]),
        "delay_many_sync": lambda: add.delay_many([(1, 2)]),
        "send_sync": lambda: app.send("math.add", [1, 2]),
        "apply_sync": lambda: add.sig(1, 2).apply(),
    }
    for name, call in calls.items():
        with pytest.raises(RuntimeError, match=name):
            call()


def test_calls_that_nobody_awaits_are_sent_even_as_the_loop_ends(app, add):
    async def forgetful():
        for _ in range(3):
            add.delay(1, 2).close()
            await asyncio.sleep(0)

    asyncio.run(forgetful())
    assert ready(app) == 3


@pytest.mark.parametrize("loop_ends", [False, True])
@pytest.mark.parametrize("turns", range(1, 8))
def test_cancelling_a_caller_midway_loses_and_doubles_no_call(app, add, turns, loop_ends):
    async def interrupted():
        await add.delay(0, 0)

        async def call():
            await add.delay_many([(1, 2)] * 2500)

        caller = asyncio.create_task(call())
        for _ in range(turns):
            await asyncio.sleep(0)
        add.delay(3, 4).close()
        if not loop_ends:
            caller.cancel()
            await add.delay(5, 6)

    asyncio.run(interrupted())
    assert ready(app) == 2503 - loop_ends


def test_one_app_serves_successive_event_loops(app, add):
    async def once(number):
        async with running(app):
            return await (await add.delay(number, 1)).get(10)

    assert [asyncio.run(once(number)) for number in range(3)] == [1, 2, 3]


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_sync_calls_are_safe_across_threads_and_after_a_fork(app, add):
    def send_some():
        with ThreadPoolExecutor(4) as threads:
            assert len(set(threads.map(lambda number: add.delay_sync(number, 0).id, range(100)))) == 100

    send_some()
    children = [multiprocessing.get_context("fork").Process(target=send_some) for _ in range(3)]
    for child in children:
        child.start()
    send_some()
    for child in children:
        child.join()
    assert ([child.exitcode for child in children], ready(app)) == ([0, 0, 0], 500)


async def test_concurrent_calls_and_waits_each_get_their_own(app, add):
    async def one(number):
        return await (await add.delay(number, 1)).get(30)

    async with running(app):
        assert await asyncio.gather(*map(one, range(2000))) == list(range(1, 2001))


async def test_waiting_wakes_on_completion_and_not_by_polling(app, add, monkeypatch):
    monkeypatch.setattr(results, "WATCH_SECONDS", 3600)
    sent = await add.apply_async([1, 2], countdown=0.2)
    async with running(app):
        assert await asyncio.gather(sent.get(60), sent.get(60), asyncio.to_thread(sent.get_sync, 3000)) == [3, 3, 3]


async def test_a_timeout_leaves_the_task_alone(app, add):
    sent = await add.delay(1, 2)
    with pytest.raises(ResultTimeout):
        await sent.get(0.05)
    with pytest.raises(TimeoutError):
        sent.get_sync(timedelta(milliseconds=50))
    async with running(app):
        assert await sent.get(10) == 3


async def test_a_failure_carries_type_message_and_traceback(app):
    @app.task("t")
    def broken():
        raise KeyError("price")

    async with running(app):
        sent = await broken.delay()
        with pytest.raises(TaskFailed) as caught:
            await sent.get(10)
    assert (caught.value.type, caught.value.message, await sent.state()) == ("KeyError", "'price'", "failure")
    assert 'in broken\n    raise KeyError("price")' in caught.value.traceback
    assert "gisila/worker" not in caught.value.traceback


async def test_results_expire_and_can_be_forgotten(app, add, raw_redis):
    brief = app.task("brief", lambda: 1, result_ttl=0.3)
    async with running(app):
        kept, expiring = await add.delay(1, 2), await brief.delay()
        await kept.get(10)
    (bucket,) = raw_redis.keys(f"{{{app.namespace}}}:results:{kept.id[16:]}")
    assert 24 * 3600 - 120 < raw_redis.ttl(bucket) <= 26 * 3600
    await kept.forget()
    assert await kept.state() == "pending"
    await eventually(lambda: expiring.state_sync() == "pending")
    for gone in (kept, expiring):
        with pytest.raises(ResultExpired):
            await gone.get(10)


async def test_with_results_off_nothing_is_stored_and_get_says_so(redis_url, namespace, raw_redis):
    app = GisilaQueue.redis(redis_url, namespace, results=False)
    ran = []
    silent, kept = app.task("silent", lambda: ran.append(1) or object()), app.task("kept", lambda: 1, results=True)
    async with running(app, concurrency=1):
        sent = await silent.delay()
        assert await (await kept.delay()).get(10) == 1
    assert (ran, raw_redis.exists(f"{{{namespace}}}:result:{sent.id}"), await app.dead_letters()) == ([1], 0, [])
    for handle in (sent, await app.send("unregistered"), await group(kept.sig()).apply()):
        with pytest.raises(ArgumentError, match="results=False"):
            await handle.get()


async def test_countdown_and_eta_never_run_early(app):
    clock = app.task("clock", lambda: time.time())
    async with running(app):
        began = time.time()
        later = await clock.apply_async(countdown=0.3)
        at = await clock.apply_async(eta=datetime.now(UTC) + timedelta(seconds=0.4))
        past = await clock.apply_async(eta=datetime(2000, 1, 1, tzinfo=UTC))
        await past.get(10)
        await (await clock.apply_async(countdown=timedelta(seconds=-1))).get(10)
        assert await later.get(10) >= began + 0.299
        assert await at.get(10) >= began + 0.4


async def test_an_expired_task_does_not_run(app, add):
    soon = datetime.now(UTC) + timedelta(milliseconds=50)
    expiring = [await add.apply_async([1, 2], expires=expires) for expires in (0.05, soon)]
    await asyncio.sleep(0.06)
    in_time = await add.apply_async([1, 2], expires=60)
    async with running(app):
        for sent in expiring:
            with pytest.raises(TaskRevoked, match="expired"):
                await sent.get(10)
        assert await in_time.get(10) == 3


async def test_a_dedupe_key_admits_one_of_many_racing_calls(app, add):
    sent = await asyncio.gather(
        *[asyncio.to_thread(add.apply_async_sync, [1, 2], dedupe_key="ключ") for _ in range(10)],
        *[add.apply_async([1, 2], dedupe_key="ключ") for _ in range(10)],
    )
    assert (len({each.id for each in sent}), sum(each.is_duplicate for each in sent), ready(app)) == (1, 19, 1)
    assert not (await app.send("other.task", dedupe_key="ключ", queue="other")).is_duplicate
    async with running(app):
        await sent[0].get(10)
    after = await add.apply_async([1, 2], dedupe_key="ключ")
    assert not after.is_duplicate
    await after.revoke()
    assert not (await add.apply_async([1, 2], dedupe_key="ключ")).is_duplicate


async def test_calls_that_share_a_round_trip_keep_their_own_dedupe_keys(app, add):
    sent = await asyncio.gather(
        *[add.apply_async([n, 0], dedupe_key=str(n % 1200) if n % 2 else None) for n in range(2400)]
    )
    assert [each.id for each in sent[1:1200:2]] == [each.id for each in sent[1201::2]]
    assert (sum(each.is_duplicate for each in sent), ready(app)) == (600, 1800)


async def test_a_producer_without_the_task_uses_the_queue_that_workers_published(app, redis_url, namespace):
    app.task("t", lambda ctx: ctx.queue, queue="special")
    async with running(app, queues=["special"]) as worker:
        await eventually(lambda: worker.why_not_ready() is None)
        assert await (await GisilaQueue.redis(redis_url, namespace).send("t")).get(10) == "special"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"eta": datetime(2030, 1, 1)}, "time zone"),  # noqa: DTZ001
        ({"expires": datetime(2030, 1, 1)}, "time zone"),  # noqa: DTZ001
        ({"eta": datetime.now(UTC), "countdown": 1}, "not both"),
        ({"countdown": float("nan")}, "countdown"),
        ({"countdown": 60, "expires": 30}, "expire before it starts"),
        ({"queue": "a b"}, "queue name"),
        ({"dedupe_key": 5}, "dedupe_key"),
        ({"headers": {"at": datetime.now(UTC)}}, "header"),
        ({"count_down": 1}, "'count_down' is not an option"),
    ],
)
def test_bad_options_are_refused(app, add, options, words):
    with pytest.raises(ArgumentError, match=words):
        add.apply_async_sync([1, 2], **options)
    assert ready(app) == 0


def test_bad_names_and_ids_are_refused(app):
    with pytest.raises(ArgumentError, match="task name"):
        app.send_sync('a","task":"b')
    with pytest.raises(ArgumentError, match="1 to 128 letters"):
        app.result("no sense")


def test_one_bad_call_in_a_bulk_sends_none(app, add):
    with pytest.raises(ArgumentError, match="That is call 1500"):
        add.delay_many_sync([(1, 2)] * 1500 + [(1, "2")])
    assert (add.delay_many_sync([]), ready(app)) == ([], 0)


async def test_every_waiting_call_hears_that_redis_is_away():
    app = GisilaQueue.redis(f"redis://:secret@127.0.0.1:{free_port()}", timeout=0.2)
    calls = [app.send("t"), app.send("t", dedupe_key="k"), app.result("0" * 32).get(30)]
    errors = await asyncio.gather(*calls, return_exceptions=True)
    assert [type(error) for error in errors] == [StoreUnavailable] * 3
    assert "secret" not in str(errors)


FORKS_AS_UWSGI_DOES = """
import ctypes, os, sys
from gisila import GisilaQueue

app = GisilaQueue.redis(*sys.argv[1:])
app.send_sync("t")
for _ in range(4):
    if not ctypes.PyDLL(None).fork():
        for _ in range(500):
            app.send_sync("t")
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(4)]))
"""


def test_no_call_is_lost_after_a_fork_that_python_is_not_told_of(app, redis_url, namespace):
    subprocess.run([sys.executable, "-c", FORKS_AS_UWSGI_DOES, redis_url, namespace], check=True)
    assert app.store.run_sync(read_demand()).queues["default"].ready == 2001
