"""Pydantic models, and other values whose state is more than what `==` compares."""

import dataclasses
import enum
import functools
import threading
from collections import UserString
from datetime import date
from ipaddress import IPv4Address
from typing import Annotated, Any, Generic, Literal, TypeVar
from uuid import UUID, uuid4

import msgspec
import pytest
from django.utils.functional import lazy
from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy
from pydantic import (
    AfterValidator,
    AliasPath,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    Json,
    PlainSerializer,
    PrivateAttr,
    RootModel,
    SecretStr,
    computed_field,
    create_model,
)

from gisila import ArgumentError, GisilaQueue, chain
from tests.support.workers import running
from tests.tasks.trips import BY_NAME, deliver, taking, trip

T = TypeVar("T")


class Change(BaseModel):
    nickname: str | None = None
    phone: str | None = None


class Batch(BaseModel):
    id: UUID = Field(default_factory=uuid4)
    changes: dict[int, list[Change]] = {}


@dataclasses.dataclass
class Edit:
    change: Change


async def test_unset_fields_stay_unset_in_an_argument_a_hand_over_and_a_result(app, redis_url, namespace):
    @app.task("echo")
    def echo(change: Change) -> Change:
        return change

    @app.task("apply")
    def apply(change: Change) -> dict:
        return change.model_dump(exclude_unset=True)

    async with running(app):
        flow = await chain(echo.sig(Change(nickname="new")), apply.sig()).apply()
        assert await flow.get(10) == {"nickname": "new"}
        sent = await echo.delay(Change(phone=None))
        assert (await sent.get(10)).model_fields_set == {"phone"}
        stranger = GisilaQueue.redis(redis_url, namespace)
        assert await stranger.result(sent.id).get(10) == {"nickname": None, "phone": None}


def test_unset_fields_keep_their_values_at_any_depth():
    sent = Batch(changes={7: [Change(phone=None), Change()]})
    got = trip(Batch, sent)
    assert got.id == sent.id
    assert got.model_dump(exclude_unset=True) == {"changes": {7: [{"phone": None}, {}]}}
    assert trip(list[Edit], [Edit(Change(phone="1"))])[0].change.model_fields_set == {"phone"}


class Colour(enum.Enum):
    RED = "red"


class Totalled(BaseModel, extra="forbid"):
    count: int

    @computed_field
    def double(self) -> int:
        return self.count * 2


class Session(BaseModel):
    user: str = Field(serialization_alias="userName")
    _since: date | None = None
    _lock: Any = PrivateAttr(default_factory=threading.Lock)


class Cat(BaseModel):
    name: str = "Tom"


class Dog(BaseModel):
    name: str = "Rex"


class Lion(Cat):
    pride: int


class Box(BaseModel, Generic[T]):
    item: T = Field(serialization_alias="Item")


def model(annotation, value, field=..., **config):
    return create_model("Model", __config__=ConfigDict(**config), order_id=(annotation, field))(order_id=value)


VALID = {
    "serialization alias": model(int, 7, Field(serialization_alias="orderId")),
    "alias path": model(int, 7, Field(validation_alias=AliasPath("order", 0)), populate_by_name=True),
    "excluded": model(int, 7, Field(0, exclude=True)),
    "strict": model(date, date(2030, 1, 2), strict=True),
    "computed": Totalled(count=2),
    "validator that parses": model(Annotated[list[str], BeforeValidator(lambda text: text.split(","))], "a,b"),
    "validator that converts": model(Annotated[int, AfterValidator(lambda euros: euros * 100)], 7),
    "serializer that rounds": model(Annotated[float, PlainSerializer(round)], 1.5),
    "json": model(Json[list[int]], "[1]"),
    "bytes": model(bytes, b"\xff"),
    "infinity": model(float, float("inf")),
    "url": model(tuple[HttpUrl, IPv4Address], ("https://a.example", "10.0.0.1"), Field(exclude=True)),
    "enum values": model(Colour, Colour.RED, Field(exclude=True), use_enum_values=True),
    "subclass": model(Cat, Lion(pride=3)),
    "union of one shape": model(list[Cat | Dog | int], [Dog(), 1, Cat()]),
    "root": RootModel[list[Change]]([Change(phone="1")]),
    "generic": Box[date](item=date(2030, 1, 2)),
}


@pytest.mark.parametrize("name", VALID)
def test_a_valid_model_arrives(name):
    sent = VALID[name]
    got = trip(type(sent), sent)
    assert (got, repr(got)) == (sent, repr(sent))


@pytest.mark.parametrize("annotation", [Cat | Dog, Annotated[Cat | Dog | None, "a pet"]])
def test_a_union_of_models_keeps_the_class(annotation):
    assert trip(list[annotation], [Dog(), Cat(), Lion(pride=1)]) == [Dog(), Cat(), Lion(pride=1)]


def test_json_that_fits_two_models_of_a_union_is_refused():
    assert deliver(taking(Lion), taking(Dog | Lion), Lion(pride=1))[0] == [Lion(pride=1)]
    with pytest.raises(ArgumentError, match="fits both Cat and Dog"):
        deliver(taking(Dog), taking(Cat | Dog), Dog())


def test_private_attributes_arrive_and_the_model_makes_its_own_lock():
    sent = Session(user="ann")
    sent._since = date(2030, 1, 2)
    got = trip(Session, sent)
    assert got._since == sent._since
    assert got._lock.acquire(blocking=False)


def test_a_default_that_the_dump_lacks_is_not_made_again():
    today = [date(2030, 1, 1)]
    kind = create_model("Model", day=(date, Field(default_factory=lambda: today[0], exclude=True)))
    message = msgspec.json.encode(taking(kind).encode([kind()], {}))
    today[0] = date(2030, 1, 2)
    assert taking(kind).restore(*msgspec.json.decode(message))[0][0].day == date(2030, 1, 1)


def test_a_secret_is_not_revealed():
    sent = model(SecretStr, "hunter2")
    with pytest.raises(ArgumentError, match=r"SecretStr.*field_serializer") as refusal:
        trip(type(sent), sent)
    assert "hunter2" not in str(refusal.value)
    sent = model(Annotated[SecretStr, PlainSerializer(SecretStr.get_secret_value)], "hunter2")
    assert trip(type(sent), sent) == sent


def test_json_that_is_sent_by_name_is_validated():
    class Order(BaseModel, strict=True):
        kind: Literal["order"] = "order"
        count: int = Field(gt=0, alias="Count")
        due: date

    [got], _ = deliver(BY_NAME, taking(Order), {"Count": 1, "due": "2030-01-02"})
    assert (got.due, got.model_fields_set) == (date(2030, 1, 2), {"count", "due"})
    with pytest.raises(ArgumentError, match="greater than 0"):
        deliver(BY_NAME, taking(Order), {"Count": 0, "due": "2030-01-02"})
    with pytest.raises(ArgumentError, match="reserved"):
        deliver(BY_NAME, taking(Order), {"count": 0, "due": "2030-01-02", "$gisila.model": {"name": "Order"}})


def test_an_attribute_that_is_no_field_is_not_lost():
    @dataclasses.dataclass
    class Cart:
        count: int

        def __post_init__(self):
            self.lock, self.discount = threading.Lock(), 0

        @functools.cached_property
        def double(self):
            return self.count * 2

    cart = Cart(2)
    assert cart.double == trip(Cart, cart).double
    cart.discount = 10
    with pytest.raises(ArgumentError, match=r"\.discount is 10"):
        trip(Cart, cart)


@pytest.mark.parametrize("annotation", [str, Any, str | None])
def test_lazy_text_arrives_as_text(annotation, monkeypatch):
    monkeypatch.setattr("django.utils.translation._trans.__dict__", {"gettext": str})  # needs no settings
    for text in (gettext_lazy("Hello"), format_lazy("{}lo", "Hel"), UserString("Hello")):
        got = trip(dict[str, list[annotation]], {text: [text]})
        assert repr(got) == "{'Hello': ['Hello']}"
        assert type(trip(annotation, text)) is str


def test_a_lazy_value_that_is_no_text_does_not_become_text():
    with pytest.raises(ArgumentError, match="no JSON form"):
        trip(Any, lazy(lambda: [1], list)())
