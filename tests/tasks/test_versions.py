"""A value from newer code reaches a process that has older code."""

import enum
from dataclasses import dataclass, make_dataclass
from datetime import date
from typing import Generic, Literal, NamedTuple, TypedDict, TypeVar

import attrs
import msgspec
import pytest
from pydantic import BaseModel, Field, create_model, model_validator

from gisila import ArgumentError, GisilaQueue, chain
from gisila.tasks.signature import Mismatch
from tests.support.workers import running
from tests.tasks.trips import BY_NAME, deliver, taking

KINDS = {
    "dataclass": lambda **fields: make_dataclass("Refund", fields.items()),
    "model": lambda **fields: create_model("Refund", **fields),
    "closed model": lambda **fields: create_model("Refund", __config__={"extra": "forbid"}, **fields),
    "aliased model": lambda **fields: create_model(
        "Refund", **{name: (kind, Field(serialization_alias=name.upper())) for name, kind in fields.items()}
    ),
    "TypedDict": lambda **fields: TypedDict("Refund", fields),
    "NamedTuple": lambda **fields: NamedTuple("Refund", list(fields.items())),
    "struct": lambda **fields: msgspec.defstruct("Refund", fields.items(), rename="upper"),
    "array struct": lambda **fields: msgspec.defstruct("Refund", fields.items(), array_like=True, tag=True),
    "attrs": lambda **fields: attrs.make_class("Refund", {name: attrs.field(type=fields[name]) for name in fields}),
}
PLACES = {
    "alone": lambda kind, value: (kind, value),
    "in containers": lambda kind, value: (dict[int, list[kind | None]], {1: [None, value]}),
    "in a dataclass": lambda kind, value: (outer := make_dataclass("Outer", [("inner", kind)]), outer(value)),
}
Reason, NewReason = enum.Enum("Reason", "LATE"), enum.Enum("Reason", "LATE BROKEN")
CHANGES = {
    "new field": ({"id": int}, {"id": int, "amount": int}, {"id": 1, "amount": 5}),
    "removed field": ({"id": int, "amount": int}, {"id": int}, {"id": 1}),
    "new member": ({"why": Reason}, {"why": NewReason}, {"why": NewReason.BROKEN}),
    "new literal": ({"why": Literal["a"]}, {"why": Literal["a", "b"]}, {"why": "b"}),
    "now optional": ({"id": int}, {"id": int | None}, {"id": None}),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("kind", KINDS)
def test_what_older_code_would_misread_waits(kind, change):
    old_fields, new_fields, values = CHANGES[change]
    old, new = KINDS[kind](**old_fields), KINDS[kind](**new_fields)
    for place in PLACES.values():
        annotation, value = place(new, new(**values))
        assert deliver(taking(annotation), taking(annotation), value) == ([value], {})
        with pytest.raises(Mismatch, match="argument 'value' of t"):
            deliver(taking(annotation), taking(place(old, None)[0]), value)


@pytest.mark.parametrize("kind", ["dataclass", "model", "NamedTuple"])
def test_a_new_field_inside_a_model_waits(kind):
    old, new = KINDS[kind](id=int), KINDS[kind](id=int, amount=int)
    old_outer, new_outer = (create_model("Outer", inner=(list[each], Field(alias="Inner"))) for each in (old, new))
    with pytest.raises(Mismatch):
        deliver(taking(new_outer), taking(old_outer), new_outer(Inner=[new(id=1, amount=5)]))


def test_a_new_field_of_a_set_member_waits():
    old, new = (make_dataclass("Tag", [(name, int) for name in names], frozen=True) for names in ("a", "ab"))
    with pytest.raises(Mismatch, match="'b'"):
        deliver(taking(set[new]), taking(set[old]), {new(1, 2), new(1, 3)})


def test_a_new_class_waits():
    cat, dog, fox = (create_model(name, name=str) for name in ("Cat", "Dog", "Fox"))
    with pytest.raises(Mismatch, match="Fox"):
        deliver(taking(fox | cat | dog), taking(cat | dog), fox(name="x"))


def test_a_new_field_that_is_unset_does_not_wait():
    old, new = create_model("Refund", id=int), create_model("Refund", id=int, amount=(int, 0))
    assert deliver(taking(new), taking(old), new(id=1)) == ([old(id=1)], {})
    assert deliver(taking(old), taking(new), old(id=1)) == ([new(id=1)], {})


def test_a_key_that_a_validator_reads_is_known():
    class Refund(BaseModel):
        amount: int = 0

        @model_validator(mode="before")
        @classmethod
        def read_the_old_name(cls, data):
            return {"amount": data.pop("sum")} if "sum" in data else data

    assert deliver(BY_NAME, taking(Refund), {"sum": 5}) == ([Refund(amount=5)], {})
    with pytest.raises(Mismatch, match="'currency'"):
        deliver(BY_NAME, taking(Refund), {"sum": 5, "currency": "EUR"})


def refunds(app, kind):
    def refund(request: kind) -> kind:
        return request

    return app.task("refund", refund)


async def test_the_newer_worker_runs_it_and_an_older_reader_is_told(app, redis_url, namespace):
    old, new = KINDS["dataclass"](id=int), KINDS["dataclass"](id=int, amount=int)
    newer = GisilaQueue.redis(redis_url, namespace)
    refunds(app, old)
    async with running(app, events=True):
        events = app.events(history=True)
        sent = await refunds(newer, new).delay(new(1, 5))
        async for event in events:
            assert event.type != "task_succeeded"
            if event.type == "task_unknown":
                break
        await events.aclose()
    async with running(newer):
        assert await sent.get(10) == new(1, 5)
    with pytest.raises(ArgumentError, match=r"the result of refund.*'amount'"):
        await app.result(sent.id).get(10)


def test_a_hand_over_is_checked_inside_a_generic_class(app):
    T = TypeVar("T")

    @dataclass
    class Box(Generic[T]):
        item: T

    @app.task("first")
    def first() -> Box[date]: ...

    @app.task("second")
    def second(value: Box[str]) -> None: ...

    with pytest.raises(ArgumentError, match="date"):
        chain(first.sig(), second.sig()).apply_sync()
