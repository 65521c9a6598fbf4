"""A wrapper that moves no argument changes nothing about how the arguments travel."""

import asyncio
import contextvars
import functools
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from gisila.tasks.signature import Mismatch, Parameters
from tests.tasks.trips import deliver

PRICE = Decimal("1.10")


def retry(function, tries, *args, **kwargs):
    return function(*args, **kwargs)


def apply(function, *args):
    return function(*args)


def same(value):
    return value


class Runner:
    run = submit = staticmethod(retry)


def passing_on(f):
    runner, to_thread = Runner(), retry

    def helper(*args, **kwargs):
        return retry(f, 3, *args, **kwargs)

    def own_run(*args, **kwargs):
        return runner.run(f, 3, *args, **kwargs)

    def own_submit(*args, **kwargs):
        pool = Runner()
        return pool.submit(f, 3, *args, **kwargs)

    def own_to_thread(*args, **kwargs):
        return to_thread(f, 3, *args, **kwargs)

    def sliced(*args, **kwargs):
        return f(same(args[0]), *args[1:], **kwargs)

    def converted(one, two):
        return f(same(one), same(two))

    def renamed(one, two, verbose=False):
        return apply(f, one, two)

    def reads_keywords(*args, **kwargs):
        key = hash(str(kwargs)), json.dumps([len(args), kwargs], default=str), f"{kwargs}", sorted(kwargs)
        if kwargs and "price" in kwargs:
            logging.getLogger("test").debug("%s %s", key, kwargs)
        return f(*args, **kwargs)

    def shadowed(*args, **kwargs):
        def attempt(one, *args):
            return f(one, *args, **kwargs)

        return attempt(*args)

    wrappers = helper, own_run, own_submit, own_to_thread, sliced, converted, renamed, reads_keywords, shadowed
    return {each.__name__: functools.wraps(f)(each) for each in wrappers}


def refund(order: int, price: Decimal):
    return order, price


def with_context(ctx, price: Decimal):
    return ctx, price


def total(*prices: Decimal):
    return prices


NAMES = list(passing_on(refund))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("function", "args"), [(refund, [7, PRICE]), (with_context, [PRICE]), (total, [PRICE, PRICE])])
def test_each_argument_keeps_its_annotation(name, function, args):
    handler = passing_on(function)[name]
    parameters = Parameters("t", handler)
    context = ["context"] * (function is with_context)
    assert parameters.takes_context == bool(context)
    assert repr(handler(*context, *deliver(parameters, parameters, *args)[0])) == repr((*context, *args))


@pytest.mark.parametrize("name", [each for each in NAMES if each != "shadowed"])
def test_a_missing_argument_is_refused(name):
    with pytest.raises(Mismatch):
        Parameters("t", passing_on(refund)[name]).encode([7], {})


def test_a_handler_that_takes_only_the_context_accepts_any_arguments():
    def handler(ctx): ...

    @functools.wraps(handler)
    def wrapper(*args, verbose=False, **kwargs):
        kwargs.pop("trace", None)
        return handler(*args, **kwargs)

    parameters = Parameters("t", wrapper)
    assert deliver(parameters, parameters, 1, b=2) == ((), {})


def test_a_keyword_that_the_wrapper_moves_keeps_its_annotation():
    def handler(price: Decimal, **fees: Decimal): ...

    @functools.wraps(handler)
    def wrapper(**kwargs):
        kwargs.setdefault("postage", PRICE)
        return handler(kwargs.pop("price"), **kwargs)

    parameters = Parameters("t", wrapper)
    assert deliver(parameters, parameters, price=PRICE, postage=PRICE)[1] == {"price": PRICE, "postage": PRICE}


def test_an_argument_that_the_wrapper_appends_may_go_to_a_variadic_parameter():
    def handler(price: Decimal, *tags: str): ...

    parameters = Parameters("t", functools.wraps(handler)(lambda *args: handler(*args, "tag")))
    assert deliver(parameters, parameters, PRICE, "a")[0] == [PRICE, "a"]


def forwarding(f):
    shared = ThreadPoolExecutor(1)

    async def in_executor(*args):
        return await asyncio.get_running_loop().run_in_executor(None, f, 7, *args)

    def own_pool(*args):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(f, 7, *args).result()

    def shared_pool(*args):
        return shared.submit(f, 7, *args).result()

    def in_context(*args):
        context = contextvars.copy_context()
        return context.run(f, 7, *args)

    def bound(*args):
        return functools.partial(f, 7, *args)()

    return [functools.wraps(f)(each) for each in (in_executor, own_pool, shared_pool, in_context, bound)]


@pytest.mark.parametrize("handler", forwarding(refund))
def test_the_standard_library_forwards_what_follows_the_function(handler):
    parameters = Parameters("t", handler)
    assert deliver(parameters, parameters, PRICE)[0] == [PRICE]
