"""`on_error`: an errback is sent once, with the failure, and leaves nothing behind when it is not needed."""

import pytest
import redis

from gisila import ArgumentError, GisilaQueue, TaskFailed, TaskFailure, chain, chord, group
from tests.support.leaks import leaks


class Shop:
    def __init__(self, app, redis_url):
        self.app, self.alerts, self.is_broken, self._url = app, [], True, redis_url

        @app.task("ok")
        async def ok(*_) -> int:
            return 1

        @app.task("bad", auto_retry=True, retry_backoff=0)
        async def bad(*_) -> int:
            if self.is_broken:
                raise ValueError('no "café"')
            return 2

        @app.task("alert", queue="alerts")
        async def alert(failure: TaskFailure, label: str = "") -> None:
            self.alerts.append((failure, label))

        @app.task("plain")
        async def plain(*args) -> None:
            self.alerts.append(args)

        self.ok, self.bad, self.alert, self.plain = ok, bad, alert, plain

    async def work(self, queues=("default", "alerts")):
        await self.app.worker(queues=list(queues)).work(with_hooks=False, until_idle=True)

    async def leaks(self):
        await self.app.discard(*[letter.id for letter in await self.app.dead_letters(1000)])
        with redis.Redis.from_url(self._url, decode_responses=True) as client:
            return leaks(client, self.app.namespace)

    @property
    def labels(self):
        return sorted(label for _, label in self.alerts)


@pytest.fixture
def shop(app, redis_url):
    return Shop(app, redis_url)


async def test_the_errback_gets_the_stored_failure_once_after_the_last_retry(shop):
    result = await shop.bad.apply_async(max_retries=2, on_error=shop.alert.sig("x"))
    await shop.work()
    with pytest.raises(TaskFailed) as raised:
        await result.get(0)
    assert shop.alerts == [(TaskFailure(result.id, "bad", "ValueError", 'no "café"', raised.value.traceback), "x")]
    assert "raise ValueError" in raised.value.traceback
    assert await shop.leaks() == []


async def test_the_errback_is_queued_with_the_failure_and_outlives_its_worker_and_its_letter(shop):
    result = await shop.bad.apply_async(on_error=shop.alert.sig("x" * 20_000))
    await shop.work(["default"])
    assert await shop.app.discard(result.id) == 1
    assert shop.alerts == []
    await shop.work(["alerts"])
    assert shop.labels == ["x" * 20_000]
    assert await shop.leaks() == []


async def test_an_immutable_errback_gets_no_failure_and_one_without_annotations_gets_a_dict(shop):
    await shop.bad.apply_async(on_error=shop.plain.sig(7).immutable())
    await shop.work()
    await shop.app.send("bad", on_error=shop.app.sig("plain", 8))
    await shop.work()
    immutable, (failure, number) = shop.alerts
    assert (immutable, failure["type"], number) == ((7,), "ValueError", 8)


async def test_an_errback_keeps_its_countdown(shop):
    await shop.bad.apply_async(on_error=shop.alert.sig().set(countdown=3600))
    await shop.work()
    assert shop.alerts == []
    assert await shop.app.purge("alerts") == 1


async def test_a_replay_does_not_send_the_errback_again(shop):
    result = await shop.bad.apply_async(on_error=shop.alert.sig())
    await shop.work()
    await shop.app.replay(result.id)
    await shop.work()
    assert await result.state() == "failure"
    assert len(shop.alerts) == 1


@pytest.mark.parametrize("size", [1, 20_000])
async def test_success_revocation_purge_expiry_and_duplicates_send_nothing_and_leave_nothing(shop, size):
    errback = shop.alert.sig("x" * size)
    await shop.ok.apply_async(on_error=errback)
    await shop.ok.delay_many([()] * 200, on_error=errback)
    for options in ({"dedupe_key": "k"}, {"task_id": "mine"}):
        await shop.ok.apply_async(on_error=errback, **options)
        assert (await shop.ok.apply_async(on_error=errback, **options)).is_duplicate
    await (await shop.bad.apply_async(on_error=errback)).revoke()
    await (await (shop.bad.sig() | shop.ok.sig()).on_error(errback).apply()).revoke()
    await shop.bad.apply_async(queue="other", on_error=errback)
    await shop.app.purge("other")
    await shop.bad.apply_async(expires=0, on_error=errback)
    await chord([shop.ok.sig().on_error(errback)] * 200, shop.ok.sig()).on_error(errback).apply()
    await group(shop.ok.sig(), shop.ok.sig()).on_error(errback).apply()
    await shop.work()
    assert shop.alerts == []
    assert await shop.app.dead_letters() == []
    assert await shop.leaks() == []


async def test_each_call_of_delay_many_has_its_own_errback(shop):
    results = await shop.bad.delay_many([()] * 3, on_error=shop.alert.sig())
    await shop.work()
    assert {failure.id for failure, _ in shop.alerts} == {each.id for each in results}


@pytest.mark.parametrize("members", [3, 200])
async def test_a_workflow_sends_its_errback_once_however_many_steps_fail(shop, members):
    header = group([shop.bad.sig()] * members).on_error(shop.alert.sig("group"))
    await chord(header, shop.ok.sig()).on_error(shop.alert.sig("chord")).apply()
    await shop.work()
    assert shop.labels == ["chord", "group"]
    assert await shop.leaks() == []


async def test_an_errback_covers_only_its_own_steps_and_waits_through_a_replay(shop):
    @shop.app.task("worse")
    async def worse(*_):
        raise KeyError

    result = await chain(
        shop.ok.sig().on_error(shop.alert.sig("before")),
        shop.bad.sig().on_error(shop.alert.sig("own")).on_error(shop.alert.sig("own too")),
        chain(worse.sig(), shop.ok.sig()).on_error(shop.alert.sig("later")),
    ).apply()
    await shop.work()
    assert shop.labels == ["own", "own too"]
    shop.is_broken = False
    await shop.app.replay(result.steps[1].id)
    await shop.work()
    assert shop.labels == ["later", "own", "own too"]
    assert await shop.leaks() == []


async def test_a_task_that_no_worker_knows_sends_its_errback(shop):
    await shop.app.send("gone", on_error=shop.alert.sig())
    await shop.app.worker(queues=["default", "alerts"], unknown_task_wait=0).work(with_hooks=False, until_idle=True)
    assert [failure.type for failure, _ in shop.alerts] == ["UnknownTask"]


async def test_a_bad_errback_is_refused_and_nothing_is_sent(shop):
    @shop.app.task("by_id")
    def by_id(task_id: str): ...

    for errback, problem in [
        (by_id.sig(), "'task_id' of by_id gets the failure"),
        (shop.alert, "one signature"),
        (shop.ok.sig() | shop.ok.sig(), "one signature"),
        (shop.alert.sig("a", "b"), "do not fit alert"),
        (shop.alert.sig().immutable(), "do not fit alert"),
        (shop.alert.sig().on_error(shop.ok.sig()), "cannot have one of its own"),
        (GisilaQueue.memory().sig("alert"), "app"),
    ]:
        with pytest.raises(ArgumentError, match=problem):
            await shop.bad.apply_async(on_error=errback)
        with pytest.raises(ArgumentError, match=problem):
            await group(shop.bad.sig()).on_error(errback).apply()
    assert await shop.leaks() == []
