import asyncio

import pytest
import redis

from gisila import ArgumentError, GisilaQueue, TaskFailed
from gisila.protocol.message import decode_header, header_of
from gisila.protocol.transitions import Destination
from gisila.store.workers.exchange import Finished, Gate, exchange, interrupt
from gisila.testing import Harness
from testbed.redis_server import RedisServer
from testbed.waiting import eventually
from tests.store.actors import Claimer, Clock, demand, send
from tests.support.workers import running

ID = b"0123456789abcdef" * 2
GARBAGE = [
    b"not json",
    b"not json",
    b"",
    b"\x80\x04\x95pickle\xff",
    b'{"task":"t","id":"%b"}' % ID,
    b'{"id":"%b","task":"t","args":"\xff"}' % ID,
    b'{"id":"%b","task":"t","args":%b}' % (ID[::-1], b"[" * 100_000),
]


async def test_a_message_that_is_not_ours_is_dead_lettered_with_its_bytes(app, raw_redis):
    task = app.task("t", lambda: 1, rate_limit="100/s")
    raw_redis.rpush(f"{{{app.namespace}}}:ready:default", *GARBAGE)
    async with running(app):
        assert await (await task.delay()).get(10) == 1
    letters = await app.dead_letters()
    assert sorted(letter.message for letter in letters) == sorted(GARBAGE)
    assert {letter.reason for letter in letters} == {"malformed"}
    with pytest.raises(ArgumentError, match="malformed"):
        await app.replay(letters[0].id)
    assert await app.discard(*[letter.id for letter in letters]) == len(GARBAGE)


@pytest.mark.parametrize("name", ["brand.new", "changed"])
async def test_what_only_the_next_image_knows_waits_for_it(app, redis_url, namespace, name, caplog):
    app.task("changed", lambda old: "old image", max_retries=0)
    newer = GisilaQueue.redis(redis_url, namespace)
    sent = await newer.task(name, lambda ctx, old, extra: ["new image", ctx.retries]).delay(1, extra=2)
    async with running(app):
        await eventually(lambda: "waits up to 1h" in caplog.text)
        await eventually(lambda: sent.state_sync() == "scheduled")
    async with running(newer):
        assert await sent.get(30) == ["new image", 0]


async def test_the_wait_for_a_newer_image_ends_after_an_hour(app):
    async with Harness(app) as harness:
        sent = await app.send("typo")
        await harness.advance(3599)
        assert await sent.state() == "scheduled"
        await harness.advance(1)
        with pytest.raises(TaskFailed, match="after 1h, this worker has no task named typo"):
            await sent.get(0)
        assert [letter.reason for letter in await app.dead_letters()] == ["unknown"]


@pytest.mark.parametrize("payload", [b'{"args":[1]}', b"\x80 not JSON" * 1000], ids=["readable", "unreadable"])
async def test_a_task_that_needs_a_later_release_waits_for_one_and_is_not_lost(app, payload):
    runs, clock = [], Clock(app.store)
    task = app.task("t", lambda *args: runs.append(args))
    body = header_of({"needs": "steps", "max_retries": 0}) + payload
    sent = app.result(send(app.store, (Destination("default", "t"), "later", body, None)))
    await task.delay("ours")
    for passed, state in [(0, "scheduled"), (3_599_999, "scheduled"), (1, "failure")]:
        clock.now += passed
        await app.worker().work(with_hooks=False, until_idle=True)
        assert (await sent.state(), runs) == (state, [("ours",)])
    [letter] = await app.dead_letters()
    assert (letter.reason, letter.error.message) == ("unknown", "after 1h, t needs a later Gisila, for steps")
    assert await app.replay(letter.id) == 1
    later = Claimer(app.store, ["default"])
    [(_, [_, record])] = (await app.store.run(exchange(later.id, 1, Finished(), 1, later.plan))).batches
    assert (decode_header(sent.id, record).needs, record.split(b"\n", 2)[2]) == ("steps", payload)


async def test_keys_and_memory_return_once_results_expire(tmp_path):
    async def noop(number: int) -> int:
        return number

    with RedisServer(tmp_path) as server, redis.Redis.from_url(server.url) as client:
        app = GisilaQueue.redis(server.url, result_ttl=0.5)
        task = app.task("noop", noop)

        async def work(count):
            await task.delay_many((number,) for number in range(count))
            await app.worker(concurrency=100).work(with_hooks=False, until_idle=True)
            await eventually(lambda: not client.keys("*:results:*"), interval=0.2)
            client.script_flush()  # Lua's garbage counts as used until it is collected
            return {key for key in client.keys("*") if client.ttl(key) == -1}, client.info()["used_memory"]

        keys, memory = await work(1000)
        keys_after, _ = await work(100_000)
        assert keys_after == keys
        await eventually(lambda: client.info()["used_memory"] < memory + 500_000, interval=0.2)


@pytest.mark.parametrize("options", [{}, {"countdown": 0.001}, {"queue": "held"}])
async def test_large_messages_among_small_ones_are_claimed_a_few_at_a_time(app, raw_redis, options):
    task = app.task("size", lambda text: len(text))
    queue, sizes = options.get("queue", "default"), [1] + [2_000_000] * 8 + [1]
    sent = await task.delay_many([("x" * size,) for size in sizes], **options)
    await asyncio.sleep(0.01)
    claimer = Claimer(app.store, [queue], gates={"size": Gate(permits=0)} if queue == "held" else {})
    while queue == "held" and demand(app.store, queue).ready:
        claimer.take(100)
    claimer.plan.gates = {}
    assert sum(len(each.raw) for each in claimer.take(100)) < 7_000_000
    claimer.recover(only_if_expired=False, is_crash=False)
    async with running(app, queues=[queue], concurrency=100):
        assert [await each.get(30) for each in sent] == sizes
        await eventually(lambda: not raw_redis.exists(f"{{{app.namespace}}}:payloads"))


async def test_a_claim_too_large_to_list_again_after_a_lost_reply_still_runs_once(app):
    runs, held = [], asyncio.Event()

    @app.task("t")
    async def task(number, padding):
        runs.append(number)
        await held.wait()

    async with running(app, concurrency=8) as worker:
        await eventually(lambda: worker.why_not_ready() is None)
        # Nothing is awaited here, so the worker does not hear of what is claimed in its name.
        unheard = Claimer(app.store, ["default"])
        unheard.id, unheard.sequence = worker.session.worker_id, worker.session.fetcher._sequence + 10
        unheard.take(0)
        app.store.run_sync(interrupt(unheard.id))
        sent = task.delay_many_sync([(number, "x" * 3_000_000) for number in range(5)])
        while demand(app.store, "default").ready:
            unheard.take(5)
        worker.session.fetcher._sequence = unheard.sequence + 5
        await eventually(lambda: len(runs) == 5)
        held.set()
        await asyncio.gather(*[each.get(30) for each in sent])
    assert sorted(runs) == list(range(5))
