"""Handlers under decorators. What works as a plain call works as a task."""

import asyncio
import functools
from datetime import date
from unittest import mock

import pytest

from gisila import ArgumentError
from gisila.tasks.signature import Mismatch, Parameters, misfit
from tests.support.workers import running
from tests.tasks.trips import BY_NAME, deliver

DAY = date(2030, 1, 2)


class Session: ...


def session_first(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function("session", *args, **kwargs)

    return wrapper


def session_by_keyword(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, session="session", **kwargs)

    return wrapper


def session_last(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args, "session")

    return wrapper


def session_if_missing(function, name="session"):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        kwargs.setdefault(name, "session")
        return function(*args, **kwargs)

    return wrapper


def session_in_a_tuple(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        args = ("session", *args)
        return function(*args, **kwargs)

    return wrapper


def own_parameters(function):
    @functools.wraps(function)
    def wrapper(when):
        return function("session", when)

    return wrapper


def takes_tenant(function):
    @functools.wraps(function)
    def wrapper(tenant, *args, verbose=False, **kwargs):
        kwargs.pop("trace", None)
        return function(*args, **kwargs)

    return wrapper


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        print(args, len(args), kwargs.get("day"))
        return function(*args, **kwargs)

    return wrapper


def in_a_thread(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return asyncio.run(asyncio.to_thread(function, "session", *args, **kwargs))

    return wrapper


class WithSession:
    def __init__(self, function):
        functools.update_wrapper(self, function)
        self.function = function

    def __call__(self, *args, **kwargs):
        return self.function("session", *args, **kwargs)


def first(session, day: date, note: str = ""):
    return day, note


def last(day: date, session: Session):
    return day


def plain(day: date):
    return day


class Service:
    @logged
    def method(self, day: date):
        return day


def without_source(function):
    scope = {"function": function}
    exec("def wrapper(*args, **kwargs): return function('session', *args, **kwargs)", scope)
    return functools.wraps(function)(scope["wrapper"])


CALLS = {
    "first": (session_first(first), [DAY], {}),
    "first, and an optional argument": (session_first(first), [DAY, "note"], {}),
    "first, and a keyword": (session_first(first), [], {"day": DAY}),
    "keyword": (session_by_keyword(last), [DAY], {}),
    "keyword before others": (session_by_keyword(first), [], {"day": DAY}),
    "last": (session_last(last), [DAY], {}),
    "if missing": (session_if_missing(last), [DAY], {}),
    "in a tuple": (session_in_a_tuple(first), [DAY, "note"], {}),
    "own parameters": (own_parameters(first), [], {"when": DAY}),
    "more parameters": (takes_tenant(plain), ["acme", DAY], {"verbose": True, "trace": 1}),
    "stacked": (logged(takes_tenant(session_first(first))), ["acme", DAY], {}),
    "through a helper": (in_a_thread(first), [DAY, "note"], {}),
    "class": (WithSession(first), [DAY, "note"], {}),
    "patch": (mock.patch("os.getcwd")(last), [DAY], {}),
    "cache": (functools.cache(session_first(first)), [DAY], {}),
    "partial": (functools.partial(session_first(first), note="n"), [DAY], {}),
    "method": (Service().method, [DAY], {}),
    "no source": (without_source(first), [DAY], {}),
}


@pytest.mark.parametrize("name", CALLS)
def test_what_works_as_a_plain_call_arrives(name):
    handler, args, kwargs = CALLS[name]
    handler(*args, **kwargs)
    parameters = Parameters("t", handler)
    assert deliver(parameters, parameters, *args, **kwargs) == (args, kwargs)
    assert misfit("t", parameters.stored_signature, len(args), kwargs) is None


@pytest.mark.parametrize("handler", [logged(plain), session_first(first), session_by_keyword(last), Service().method])
@pytest.mark.parametrize(("args", "kwargs"), [([], {}), (["2030-01-02"], {"new": 1}), (["2030-01-02", "", 3], {})])
def test_what_fails_as_a_plain_call_is_still_a_mismatch(handler, args, kwargs):
    with pytest.raises(TypeError):
        handler(*args, **kwargs)
    with pytest.raises(Mismatch):
        deliver(BY_NAME, Parameters("t", handler), *args, **kwargs)


async def test_a_wrapper_supplies_the_session_and_the_worker_the_context(app):
    @app.task("t")
    @session_first
    def task(session: Session, ctx, order_id: int):
        return [session, ctx.task, order_id]

    with pytest.raises(ArgumentError, match="'order_id'"):
        task.delay_sync("7")
    async with running(app):
        assert await (await task.delay(7)).get(10) == ["session", "t", 7]
