"""Which parts of a value a reader may go without."""

import itertools
import json
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import uuid4

import pytest
from pydantic import BaseModel, ConfigDict, Field, create_model

from gisila import ArgumentError, GisilaQueue
from gisila.tasks.signature import Mismatch
from gisila.testing import Harness
from tests.tasks.trips import BY_NAME, deliver, taking, trip


class Options(BaseModel):
    tags: list[str] = []


FILLS = {
    "list": ((list[int], []), lambda value: value.append(5)),
    "factory": ((dict[str, int], Field(default_factory=dict)), lambda value: value.update(a=1)),
    "emptied": ((list[int], Field(default_factory=lambda: [1])), lambda value: value.clear()),
    "model": ((Options, Options()), lambda value: value.tags.append("a")),
    "model factory": ((Options, Field(default_factory=Options)), lambda value: value.tags.append("a")),
}


@pytest.mark.parametrize("order", [int, (int, Field(serialization_alias="ORDER"))], ids=["dump", "state"])
@pytest.mark.parametrize("name", FILLS)
def test_a_new_field_that_was_filled_in_place_waits(name, order):
    field, fill = FILLS[name]
    old, new = create_model("Refund", order=order), create_model("Refund", order=order, more=field)
    value = new(order=1)
    assert deliver(taking(list[new]), taking(list[old]), [value])[0] == [[old(order=1)]]
    fill(value.more)
    with pytest.raises(Mismatch, match="'more'"):
        deliver(taking(list[new]), taking(list[old]), [value])
    got = trip(new, value)
    assert (got, got.model_fields_set) == (value, {"order"})


def test_a_new_field_whose_factory_may_vary_waits_and_the_factory_is_not_called_again():
    numbers = itertools.count()
    old, new = create_model("Refund"), create_model("Refund", key=(int, Field(default_factory=lambda: next(numbers))))
    with pytest.raises(Mismatch, match="'key'"):
        deliver(taking(new), taking(old), new())
    assert next(numbers) == 1


class Lenient(BaseModel):
    model_config = ConfigDict(extra="ignore")
    id: int
    options: Options | None = None


def test_a_model_that_says_so_ignores_further_keys():
    outer = create_model("Outer", items=list[Lenient])
    assert deliver(BY_NAME, taking(Lenient), {"id": 1, "other": 2})[0] == [Lenient(id=1)]
    assert deliver(BY_NAME, taking(outer), {"items": [{"id": 1, "other": 2}]})[0] == [outer(items=[Lenient(id=1)])]
    new = create_model("Lenient", id=int, other=(int, Field(serialization_alias="OTHER")))
    assert deliver(taking(new), taking(Lenient), new(id=1, other=2))[0] == [Lenient(id=1)]
    with pytest.raises(Mismatch, match="'other'"):
        deliver(BY_NAME, taking(Lenient), {"id": 1, "options": {"other": 2}})


def test_a_union_prefers_the_model_that_ignores_nothing():
    whole = create_model("Whole", id=int, other=int)
    assert deliver(BY_NAME, taking(Lenient | whole), {"id": 1, "other": 2})[0] == [whole(id=1, other=2)]


@dataclass
class Stamped:
    count: int

    def __post_init__(self):
        self.started, self.at, self.key = time.monotonic(), datetime.now(UTC), uuid4()


@dataclass
class Report:
    parts: dict[int, list[Stamped]]


def test_a_result_keeps_the_attributes_that_are_no_fields():
    app, sent = GisilaQueue.memory(), Stamped(1)
    sent.notes = ["late"]

    @app.task("make")
    def make() -> Report:
        return Report({1: [sent]})

    @app.task("read")
    def read(report: Report) -> float:
        return report.parts[1][0].started

    with Harness(app, inline=True):
        assert vars(make.delay_sync().get_sync(0).parts[1][0]) == vars(sent)
        assert (make.sig() | read.sig()).apply_sync().get_sync(0) == sent.started


def test_a_dataclass_in_a_model_keeps_its_attributes_in_a_result():
    model = create_model("Outer", items=list[Stamped])
    sent, codec = model(items=[Stamped(1)]), taking(model).result
    assert vars(codec.restore(json.loads(codec.encode(sent))).items[0]) == vars(sent.items[0])


def test_a_result_whose_attribute_cannot_travel_is_refused():
    sent = Stamped(1)
    sent.seen = {1}
    with pytest.raises(ArgumentError, match=r"\.seen"):
        taking(Stamped).result.encode(sent)
