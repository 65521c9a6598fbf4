import dataclasses
import random
import re
from datetime import UTC, datetime, timedelta

import pytest

from gisila import (
    ArgumentError,
    Beat,
    FormatException,
    GisilaQueue,
    NotConfigured,
    RateLimit,
    Router,
    Schedule,
    SlidingWindowLimiter,
    Task,
    TaskRef,
)
from gisila.times import format_duration, parse_duration


async def handler():
    pass


def test_defaults(app):
    ref = app.task("t", handler)
    assert isinstance(ref, TaskRef)
    task = app.lookup("t")
    assert task is ref.definition is app.registry["t"]
    assert (task.name, task.handler, task.queue, task.max_retries) == ("t", handler, None, 0)
    assert (task.retry_backoff, task.retry_backoff_max) == (timedelta(seconds=1), timedelta(minutes=10))
    assert (task.retry_jitter, task.auto_retry, task.process, task.redeliver) == (True, False, False, True)
    assert task.time_limit is task.soft_time_limit is task.rate_limit is None
    assert app.result_ttl_of(task) == 24 * 3600 * 1000
    assert app.lookup("other") is None


def test_a_definition_and_the_registry_cannot_be_changed(app):
    task = app.task("t", handler).definition
    with pytest.raises(dataclasses.FrozenInstanceError):
        task.max_retries = 1
    with pytest.raises(TypeError):
        app.registry["u"] = task


def test_a_name_is_registered_once(app):
    app.task("t", handler)
    with pytest.raises(ArgumentError, match="already registered"):
        app.task("t", handler)
    assert issubclass(ArgumentError, ValueError)
    assert issubclass(FormatException, ValueError)


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("has space", {}, "not a valid task name"),
        ("", {}, "not a valid task name"),
        ("t\n", {}, "not a valid task name"),
        ("x" * 321, {}, "at most 320"),
        ("t", {"queue": "a|b"}, "not a valid queue name"),
        ("t", {"max_retries": -1}, "max_retries"),
        ("t", {"time_limit": 0}, "more than zero"),
        ("t", {"retry_backoff": float("nan")}, "retry_backoff"),
        ("t", {"auto_retry": [OSError]}, "tuple of exception classes"),
        ("t", {"rate_limit": 10}, "10/s"),
    ],
)
def test_a_bad_definition_is_refused(app, name, options, words):
    with pytest.raises(ValueError, match=words):
        app.task(name, handler, **options)


def test_a_decorator_without_a_name_and_a_generator_are_refused(app):
    def generator():
        yield

    with pytest.raises(ArgumentError, match="needs a name"):
        app.task(handler)
    with pytest.raises(ArgumentError, match="function that returns"):
        app.task("t", generator)


async def test_a_task_can_be_called_as_a_plain_function(app):
    @app.task("t")
    async def double(ctx, number):
        """Doubles."""
        return ctx.task, number * 2

    assert await double(4) == ("t", 8)
    assert (double.__name__, double.__doc__) == ("double", "Doubles.")


def test_backoff_doubles_up_to_the_cap():
    task = Task("t", handler, retry_jitter=False)
    assert [task.backoff_for(n).total_seconds() for n in (1, 2, 3, 10, 11, 10**6)] == [1, 2, 4, 512, 600, 600]


def test_jitter_picks_from_the_upper_half():
    task, rng = Task("t", handler), random.Random(1)
    delays = [task.backoff_for(4, rng).total_seconds() for _ in range(500)]
    assert 4 <= min(delays) < 4.1
    assert 7.9 < max(delays) <= 8
    assert task.backoff_for(4, random.Random(1)).total_seconds() == delays[0]


@pytest.mark.parametrize(("text", "count", "seconds"), [("10/s", 10, 1), ("100/m", 100, 60), ("1000/h", 1000, 3600)])
def test_rate_limit_parse(text, count, seconds):
    limit = RateLimit.parse(text)
    assert (limit.count, limit.per, limit.shared) == (count, timedelta(seconds=seconds), False)


@pytest.mark.parametrize("text", ["", "10", "10/d", "0/s", "-1/s", "1.5/s", "10/sec", "/s"])
def test_rate_limit_parse_refuses(text):
    with pytest.raises(FormatException, match="10/s"):
        RateLimit.parse(text)


def test_the_limiter_slides():
    limiter, start = SlidingWindowLimiter(RateLimit(2, 10)), datetime(2030, 1, 1, tzinfo=UTC)
    waits = [limiter.try_acquire(start + timedelta(seconds=offset)) for offset in (0, 4, 5, 10, 11, 14)]
    assert waits == [None, None, timedelta(seconds=5), None, timedelta(seconds=3), None]


def test_the_limiter_uses_the_present_by_default():
    limiter = SlidingWindowLimiter(RateLimit.parse("1/h"))
    assert limiter.try_acquire() is None
    assert timedelta(minutes=58) < limiter.try_acquire() <= timedelta(hours=1)


def test_the_first_matching_route_wins():
    router = Router({"emails.bulk": "slow", "emails.*": "mail", re.compile(r"reports\.\d+"): "numbered"})
    names = ["emails.bulk", "emails.one", "reports.12", "my.emails.one", "emailsXone"]
    assert [router.route(name) for name in names] == ["slow", "mail", "numbered", None, None]


def test_queue_precedence():
    app = GisilaQueue.memory(router=Router({"routed": "by-router"}))
    app.task("routed", handler, queue="own"), app.task("own", handler, queue="own"), app.task("plain", handler)
    assert app.route("routed", "by-call") == "by-call"
    assert [app.route(name) for name in ("routed", "own", "plain")] == ["by-router", "own", "default"]


def test_from_env_fails_on_first_use_and_not_before(monkeypatch, redis_url):
    monkeypatch.delenv("GISILA_REDIS_URL", raising=False)
    app = GisilaQueue.from_env()
    task = app.task("t", handler)
    with pytest.raises(NotConfigured, match=r"GISILA_REDIS_URL.*gisila dev.*in a pod"):
        task.delay_sync()
    monkeypatch.setenv("GISILA_REDIS_URL", redis_url + "\n")
    monkeypatch.setenv("GISILA_NAMESPACE", "from-env\n")
    assert (task.delay_sync().state_sync(), app.namespace) == ("pending", "from-env")
    app.close_sync()


@pytest.mark.parametrize(("text", "seconds"), [("500ms", 0.5), ("1m30s", 90), ("1h30m", 5400), ("7d", 604_800)])
def test_durations(text, seconds):
    assert parse_duration(text).total_seconds() == seconds
    assert format_duration(seconds) == text


def test_an_unknown_option_is_answered_with_the_known_ones(app):
    with pytest.raises(ArgumentError, match=r"'autoretry_for' is not an option.* auto_retry, "):
        app.task("t", autoretry_for=(OSError,))
    with pytest.raises(ArgumentError, match=r"'result_expires' is not an option.* result_ttl, "):
        GisilaQueue.from_env(result_expires=60)
    with pytest.raises(ArgumentError, match=r"'catchUp' is not an option.* catch_up, "):
        Beat(app).schedule("a", "t", Schedule.every(1), catchUp="All")
