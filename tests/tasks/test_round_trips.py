"""Generated values of generated annotations arrive as they were sent, or are refused.

Set ROUND_TRIPS to try more than the default. Each trip has its own seed, which a failure shows.
"""

import dataclasses
import enum
import os
import random
import types
from collections import Counter
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Annotated, Any, Generic, Literal, NamedTuple, NotRequired, TypeVar
from uuid import UUID

import msgspec
import pydantic
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict  # Pydantic needs this one on Python 3.11

from gisila import ArgumentError
from tests.tasks.trips import taking

TRIPS = int(os.environ.get("ROUND_TRIPS", 1000))
T = TypeVar("T")
Colour = enum.Enum("Colour", {"RED": "red", "BLUE": "blue"})
Access = enum.Flag("Access", "READ WRITE")
Access(0)  # or Pydantic, trying `Access(False)` in a union, adds a member that msgspec rejects
ZONES = [None, UTC, timezone(timedelta(hours=5, minutes=30))]
KEYS = {
    int: [0, -1, 7, 2**70],
    str: ["", "a", "1", "2030-01-02", "a.b", 'é"\\\n', "$unset"],
    date: [date(2030, 1, 2), date.min],
    UUID: [UUID(int=1), UUID(int=2**127)],
    Colour: list(Colour),
}
LEAVES = KEYS | {
    bool: [True, False],
    float: [0.0, 1.5, -1e300, 0.1],
    bytes: [b"", b"abcd", b"\xff\0"],
    Decimal: [Decimal("1.10"), Decimal("-0"), Decimal("1E+30")],
    datetime: [datetime(2030, 1, 2, 3, 4, 5, 6, tzinfo=zone) for zone in ZONES],
    time: [time(1, 2, 3, 4, tzinfo=zone) for zone in ZONES],
    timedelta: [timedelta(0), timedelta(days=-400, microseconds=1)],
    PurePosixPath: [PurePosixPath("a/b")],
    Access: [Access.READ, Access.READ | Access.WRITE],
    Literal["a", 1]: ["a", 1],
    Any: [None, 1, "a", [1.5], {"a": [True]}, {}, date(2030, 1, 2), float("nan")],
}
MODEL_OPTIONS = [
    {"extra": "allow"},
    {"extra": "forbid"},
    {"frozen": True},
    {"strict": True},
    {"alias_generator": to_camel},
    {"use_enum_values": True},
    {"str_to_upper": True},
    {"ser_json_bytes": "base64"},
    {"ser_json_timedelta": "float"},
    {"validate_assignment": True},
    {"revalidate_instances": "always"},
]


class Shape(NamedTuple):
    annotation: Any
    make: Callable[[], Any]


class Shapes:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.kinds = set()
        self._classes = 0

    def any(self, depth):
        if depth <= 0 or self.random.random() < 0.15:
            return self.leaf(LEAVES)
        kinds = "sequence pair mapping members optional union dataclass typed_dict named_tuple struct generic root"
        kind = self.random.choice([*kinds.split(), *["model"] * 5])
        self.kinds.add(kind)
        return getattr(self, kind)(depth - 1)

    def leaf(self, table):
        annotation = self.random.choice(list(table))
        return Shape(annotation, lambda: self.random.choice(table[annotation]))

    def sequence(self, depth):
        item, kind = self.any(depth), self.random.choice([list, tuple])
        annotation = list[item.annotation] if kind is list else tuple[item.annotation, ...]
        return Shape(annotation, lambda: kind(item.make() for _ in self._few()))

    def pair(self, depth):
        left, right = self.any(depth), self.any(depth)
        return Shape(tuple[left.annotation, right.annotation], lambda: (left.make(), right.make()))

    def mapping(self, depth):
        key, item = self.leaf(KEYS), self.any(depth)
        return Shape(dict[key.annotation, item.annotation], lambda: {key.make(): item.make() for _ in self._few()})

    def members(self, depth):
        item, kind = self.leaf(KEYS), self.random.choice([set, frozenset])
        if depth:
            frozen = pydantic.create_model(
                self._name(), __config__={"frozen": True}, key=(item.annotation, item.make())
            )
            item = Shape(frozen, lambda make=item.make: frozen(key=make()) if self._coin() else frozen())
        return Shape(kind[item.annotation], lambda: kind(item.make() for _ in self._few()))

    def optional(self, depth):
        item = self.any(depth)
        return Shape(item.annotation | None, lambda: item.make() if self._coin() else None)

    def union(self, depth):
        left, right = (self.model(depth) if self._coin() else self.any(depth) for _ in range(2))
        return Shape(left.annotation | right.annotation, lambda: self.random.choice([left, right]).make())

    def dataclass(self, depth):
        fields = self._fields(depth)
        options = {name: self._coin() for name in ("frozen", "slots", "kw_only")}
        listed = [(name, each.annotation, dataclasses.field(compare=self._coin())) for name, each in fields.items()]
        kind = dataclasses.make_dataclass(self._name(), listed, **options)
        if self.random.random() < 0.2:
            config = {"alias_generator": to_camel, "populate_by_name": True}
            kind = pydantic.dataclasses.dataclass(kind, config=config, frozen=options["frozen"])
        return self._record(kind, fields)

    def typed_dict(self, depth):
        fields = self._fields(depth)
        listed = {name: each.annotation for name, each in fields.items()}
        return self._record(TypedDict(self._name(), listed | {"absent": NotRequired[date]}), fields)

    def named_tuple(self, depth):
        fields = self._fields(depth)
        return self._record(NamedTuple(self._name(), [(name, fields[name].annotation) for name in fields]), fields)

    def struct(self, depth):
        fields = self._fields(depth)
        options = {"array_like": self._coin(), "tag": self._coin(), "rename": self.random.choice([None, "camel"])}
        listed = [(name, each.annotation) for name, each in fields.items()]
        return self._record(msgspec.defstruct(self._name(), listed, **options), fields)

    def generic(self, depth):
        item, is_model = self.any(depth), self._coin()
        body = {"__annotations__": {"item": T}, "__module__": __name__}
        bases = (pydantic.BaseModel, Generic[T]) if is_model else (Generic[T],)
        kind = types.new_class(self._name(), bases, exec_body=lambda namespace: namespace.update(body))
        return self._record((kind if is_model else dataclasses.dataclass(kind))[item.annotation], {"item": item})

    def root(self, depth):
        item = self.any(depth)
        kind = pydantic.create_model(self._name(), __base__=pydantic.RootModel, root=(item.annotation, ...))
        return Shape(kind, lambda: kind(item.make()))

    def model(self, depth):
        config = {}
        for _ in self._few():
            config |= self.random.choice(MODEL_OPTIONS)
        fields, listed, optional = self._fields(depth), {}, set()
        for name, each in fields.items():
            default = self.random.choice([{}, {}, {"default": None}, {"default_factory": each.make}])
            optional |= {name} if default else set()
            aliases = [{option: name.upper()} for option in ("alias", "serialization_alias", "validation_alias")]
            options = self.random.choice([{}, {}, {}, {}, {"exclude": True}, *aliases])
            listed[name] = (self._with_validator(each.annotation), pydantic.Field(**default, **options))
        kind = pydantic.create_model(self._name(), __config__=config, **listed)
        child = pydantic.create_model(self._name(), __base__=kind, added=(int, 1))

        def make():
            given = [name for name in fields if name not in optional or self._coin()]
            values = {kind.model_fields[name].validation_alias or name: fields[name].make() for name in given}
            extra = {"more": [1]} if config.get("extra") == "allow" else {}
            return (child if self.random.random() < 0.1 else kind)(**values, **extra)

        return Shape(kind, make)

    def _with_validator(self, annotation):
        if annotation in (int, str, Decimal) and self._coin():
            extras = [pydantic.AfterValidator(lambda value: value * 2), pydantic.PlainSerializer(lambda _: "hidden")]
            return Annotated[annotation, self.random.choice(extras)]
        return annotation

    def _record(self, kind, fields):
        return Shape(kind, lambda: kind(**{name: each.make() for name, each in fields.items()}))

    def _fields(self, depth):
        return {f"field_{letter}": self.any(depth) for letter in "abc"[: self.random.randint(1, 3)]}

    def _name(self):
        self._classes += 1
        return f"Class{self._classes}"

    def _few(self):
        return range(self.random.randint(0, 3))

    def _coin(self):
        return self.random.random() < 0.5


def describe(value):
    """All that a handler could notice, as plain data. It shares no code with the check that it tests."""
    kind = type(value)
    if isinstance(value, pydantic.BaseModel):
        return kind, describe(vars(value)), value.model_fields_set, describe(value.model_extra)
    if dataclasses.is_dataclass(value):
        return kind, [describe(getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, msgspec.Struct):
        return kind, describe(msgspec.structs.astuple(value))
    if isinstance(value, dict):
        return {(type(key), key): describe(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(repr(describe(item)) for item in value)
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]  # where an annotation allows both, a tuple arrives as a list
    if isinstance(value, datetime | time):
        return value.isoformat()
    return kind, str(value)


def test_a_generated_value_arrives_as_it_was_or_is_refused():
    sent, arrived = Counter(), Counter()
    for seed in range(TRIPS):
        shapes = Shapes(seed)
        try:
            shape = shapes.any(1 + seed % 3)
            value = shape.make()
        except (pydantic.ValidationError, pydantic.PydanticSchemaGenerationError):
            continue  # not a valid model, as when it holds a msgspec struct
        parameters, before = taking(shape.annotation), describe(value)
        sent.update(["all", *shapes.kinds])
        try:
            message = msgspec.json.encode(parameters.encode([value], {}))
        except ArgumentError:
            continue
        arrived.update(["all", *shapes.kinds])
        try:
            [argument], _ = parameters.restore(*msgspec.json.decode(message))
            result = parameters.result.restore(msgspec.json.decode(parameters.result.encode(argument)))
            assert describe(argument) == describe(result) == describe(value) == before
        except Exception as error:
            error.add_note(f"seed {seed}: {value!r} as {shape.annotation}")
            raise
    assert sent["all"] > 0.8 * TRIPS
    assert arrived["all"] > 0.85 * sent["all"]
    assert all(arrived[kind] > 0.5 * sent[kind] for kind in sent), (arrived, sent)
