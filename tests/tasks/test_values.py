import dataclasses
import enum
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gisila import ArgumentError, GisilaQueue, TaskFailed
from gisila.protocol.message import decode_message, encode
from gisila.store.tasks.demand import read_demand
from tests.support.workers import running

if TYPE_CHECKING:
    from nowhere import OnlyForCheckers


@dataclasses.dataclass
class Order:
    id: UUID
    total: Decimal


@dataclasses.dataclass
class Note:
    extra: dict = dataclasses.field(compare=False)


class Colour(enum.Enum):
    RED = "red"


class Customer(pydantic.BaseModel):
    name: str
    since: date


class Row(TypedDict):
    at: datetime


NOW = datetime(2030, 1, 2, 3, 4, 5, 6, tzinfo=UTC)
ORDER = Order(UUID(int=1), Decimal("1.10"))
RICH = [
    (datetime, NOW),
    (date, NOW.date()),
    (timedelta, timedelta(days=1, microseconds=1)),
    (UUID, UUID(int=7)),
    (Decimal, Decimal("0.10")),
    (Order, ORDER),
    (list[Order] | None, [ORDER]),
    (set[int], {1, 2}),
    (bytes, b"\xff\0"),
    (dict[int, str], {1: "one"}),
    (Colour, Colour.RED),
    (Customer, Customer(name="n", since=NOW.date())),
    (Row, {"at": NOW}),
    (Path, Path("a/b")),
]


def echo_task(app, annotation, name="echo"):
    async def echo(value):
        seen.append(value)
        return value

    seen = []
    echo.__annotations__ = {"value": annotation, "return": annotation}
    return app.task(name, echo), seen


async def test_annotations_restore_arguments_and_results(app):
    async with running(app):
        for number, (annotation, value) in enumerate([*RICH, (tuple[int, str], (1, "a")), (int, 2**80)]):
            echo, seen = echo_task(app, annotation, f"echo{number}")
            sent = await echo.delay(value=value)
            for got in (await sent.get(10), await app.result(sent.id).get(10), seen[0]):
                assert (got, type(got)) == (value, type(value))


@pytest.mark.parametrize("value", [value for _, value in RICH] + [float("nan"), float("inf"), object(), "\ud800"])
def test_without_an_annotation_what_would_change_is_refused(app, value):
    echo, _ = echo_task(app, Any)
    for send in (lambda: echo.delay_sync([{"key": value}]), lambda: app.send_sync("unknown", [value])):
        with pytest.raises(ArgumentError, match="argument"):
            send()
    assert app.store.run_sync(read_demand()).queues == {}


@pytest.mark.parametrize(
    ("annotation", "value", "words"),
    [
        (int, "2", "argument 'value' of echo does not fit its annotation: Expected `int`, got `str`"),
        (int, True, "got `bool`"),
        (float, float("nan"), "got `null`"),
        (float | None, float("nan"), "would arrive as None"),
        (str, UUID(int=1), r"\(UUID\) and would arrive as '0000"),
        (Literal["a"], "b", "'b'"),
        (dict[str, Any], {"when": [NOW]}, r"\['when'\]\[0\] is datetime"),
        (dict, {1: 2}, "has the key 1"),
        (Row, {"at": NOW, "extra": 1}, "has the key 'extra'"),
        (Customer, {"name": "n"}, "since"),
        (Decimal, Decimal("sNaN"), "cannot be sent"),
        (UUID | str, UUID(int=1), "narrow that annotation"),
        (Note, Note({"at": NOW}), r"\.extra\['at'\] is datetime"),
    ],
)
def test_a_refusal_names_the_cause(app, annotation, value, words):
    with pytest.raises(ArgumentError, match=words):
        echo_task(app, annotation)[0].delay_sync(value)


@pytest.mark.parametrize("annotation", [Any, Sequence[int], Iterable[int], "OnlyForCheckers", "list[int]", object])
async def test_a_tuple_travels_as_a_list(app, annotation):
    echo, _ = echo_task(app, annotation)
    async with running(app):
        assert await (await echo.delay((1, 2))).get(10) == [1, 2]


def test_one_annotation_that_cannot_be_resolved_spoils_no_other(app):
    @app.task("t")
    def task(first: "OnlyForCheckers", second: "UUID", third: "int" = None): ...  # noqa: RUF013

    assert task.delay_sync(1, UUID(int=1), None).state_sync() == "pending"
    with pytest.raises(ArgumentError, match="'second'"):
        task.delay_sync(1, 2)


@pytest.mark.parametrize(
    ("args", "kwargs", "words"),
    [
        ([1], {}, "missing a required argument: 'b'"),
        ([1, 2, 3], {}, "too many positional"),
        ([1, 2], {"c": 3}, "unexpected keyword argument 'c'"),
        ([1, 2], {"a": 3}, "multiple values"),
        ("12", {}, "a list or a tuple"),
        ([1, 2], {1: 2}, "keyword"),
    ],
)
def test_arguments_that_do_not_fit_the_handler_are_refused(app, args, kwargs, words):
    app.task("add", lambda a, b: a + b)
    with pytest.raises(ArgumentError, match=words):
        app.send_sync("add", args, kwargs)


async def test_variadic_and_keyword_only_parameters(app):
    @app.task("t")
    def task(self: int, /, *rest: UUID, when: date, **more: Decimal) -> list[str]:
        return [type(each).__name__ for each in (self, *rest, when, *more.values())]

    async with running(app):
        sent = await task.delay(1, UUID(int=1), UUID(int=2), self=Decimal(1), when=NOW.date())
        assert await sent.get(10) == ["int", "UUID", "UUID", "date", "Decimal"]


def test_nesting_is_limited(app):
    nested, loop = [], []
    for _ in range(99):
        nested = [nested]
    loop.append(loop)
    app.send_sync("t", [nested, [[] for _ in range(500)]])
    for value in ([nested], loop):
        with pytest.raises(ArgumentError, match="100 levels"):
            app.send_sync("t", [value])


def test_the_size_limit_is_stated_and_adjustable(app, redis_url, namespace):
    big = "x" * (4 << 20)
    with pytest.raises(ArgumentError, match=r"over the limit of 4,194,304.*max_message_size"):
        app.send_sync("t", [big])
    roomy = GisilaQueue.redis(redis_url, namespace, max_message_size=5 << 20)
    roomy.send_sync("t", [big])
    assert roomy.purge_sync("default") == 1
    roomy.close_sync()


@pytest.mark.parametrize("value", [NOW, object(), float("nan"), "x" * (5 << 20), "\ud800"], ids=type)
async def test_a_result_that_cannot_be_stored_fails_that_task_alone_and_once(app, value):
    runs = []
    bad = app.task("bad", lambda: runs.append(1) or value, max_retries=3, auto_retry=True)
    good = app.task("good", lambda: 1)
    failing, fine = await bad.delay(), await good.delay()
    async with running(app):
        with pytest.raises(TaskFailed, match="ResultNotStored: the result of bad"):
            await failing.get(10)
        assert await fine.get(10) == 1
    assert runs == [1]


@pytest.mark.parametrize("fold", [0, 1])
def test_a_datetime_in_the_repeated_hour_is_accepted(app, fold):
    moment = datetime(2026, 11, 1, 1, 30, fold=fold, tzinfo=ZoneInfo("America/New_York"))
    echo_task(app, list[Row])
    [sent] = app.build_message("echo", [[{"at": moment}]], None).args
    assert bytes(sent) == b'[{"at":"2026-11-01T01:30:00-0%d:00"}]' % (4 + fold)


@pytest.mark.parametrize(("annotation", "value"), [(bytes, "abcd"), (Row, {"at": NOW.isoformat(), "extra": 1})])
async def test_a_result_that_its_annotation_would_change_is_not_stored(app, annotation, value):
    def handler():
        return value

    handler.__annotations__ = {"return": annotation}
    async with running(app):
        with pytest.raises(TaskFailed, match="ResultNotStored"):
            await (await app.task("t", handler).delay()).get(10)


async def test_plain_json_is_stored_even_against_the_annotation(app):
    @app.task("t")
    async def task() -> int:
        return "not a number"

    async with running(app):
        assert await (await task.delay()).get(10) == "not a number"


async def test_a_value_that_does_not_fit_at_the_worker_fails_at_once(app, redis_url, namespace):
    echo_task(app, int)
    sent = await GisilaQueue.redis(redis_url, namespace).send("echo", ["two"])
    async with running(app):
        with pytest.raises(TaskFailed, match="argument 'value' of echo"):
            await sent.get(10)


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary(max_size=2) | st.dates()
keys = st.text() | st.integers()


@given(st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8))
def test_any_value_is_refused_or_arrives_unchanged(value):
    try:
        message = GisilaQueue.from_env().build_message("t", [value], None)
    except ArgumentError:
        return
    assert repr(decode_message(encode(message)).args) == repr([value])
