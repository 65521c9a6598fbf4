"""Encodes arguments and results as JSON, and restores their types from the handler's annotations.

A value that would not come back as it was sent is refused.
"""

import dataclasses
import reprlib
import typing
from datetime import datetime
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Any

import msgspec
from msgspec import inspect

from gisila.errors import ArgumentError

_PLAIN = (
    inspect.AnyType,
    inspect.NoneType,
    inspect.BoolType,
    inspect.IntType,
    inspect.FloatType,
    inspect.StrType,
    inspect.LiteralType,
)


def is_restorable(annotation: Any) -> bool:
    """Anything else, such as a protocol or an ambiguous union, is treated as no annotation."""
    origin = typing.get_origin(annotation) or annotation
    if origin is object or getattr(origin, "_is_protocol", False):
        return False
    if getattr(origin, "__name__", "") in ("Iterable", "Hashable"):
        return False
    try:
        msgspec.json.Decoder(annotation)
    except (TypeError, NameError):
        return False
    return True


def rich_types(annotation: Any) -> set[str]:
    """The names of what the annotation has, at any depth, that plain JSON lacks."""
    found: set[str] = set()
    seen: set[int] = set()
    pending = [inspect.type_info(annotation)]
    while pending:
        node = pending.pop()
        if id(node) in seen or isinstance(node, _PLAIN):
            continue
        seen.add(id(node))
        match node:
            case inspect.Metadata():
                pending.append(node.type)
            case inspect.UnionType():
                pending += node.types
            case inspect.TupleType():
                pending += node.item_types
            case inspect.TypedDictType():
                pending += [field.type for field in node.fields]
            case inspect.DictType():
                pending += [node.key_type, node.value_type]
                if isinstance(node.key_type, inspect.IntType | inspect.FloatType):
                    found.add("numeric keys")
            case inspect.CollectionType():
                pending.append(node.item_type)
                if isinstance(node, inspect.SetType | inspect.FrozenSetType):
                    found.add("set")
            case _:
                kind = getattr(node, "cls", None)
                found.add(kind.__name__ if kind else type(node).__name__.removesuffix("Type").lower())
    return found


MAX_NESTING = 100
_SCALARS = frozenset({int, str, bool, NoneType})  # not float: NaN and the infinities are not JSON
_decode = msgspec.json.Decoder().decode


def _dump_other(value: Any) -> Any:
    if hasattr(value, "model_dump"):  # Pydantic's interface
        return value.model_dump(mode="json", by_alias=True)
    if isinstance(value, str | PurePath):
        return "".join(str(value))  # `str` alone may give the subclass back
    if isinstance(value, float):
        return float(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def _load_other(kind: Any, value: Any) -> Any:
    if hasattr(kind, "model_validate"):
        return kind.model_validate(value)
    # msgspec refuses what this returns unless it is an instance of the annotation.
    return kind(value) if isinstance(kind, type) and issubclass(kind, PurePath) else value


_encode = msgspec.json.Encoder(enc_hook=_dump_other).encode


class Codec:
    """The JSON form of values that have one annotation. `label` names them in errors."""

    def __init__(self, annotation: Any, label: str) -> None:
        self.label = label
        self.annotation = annotation if is_restorable(annotation) else Any
        self.rich_types = rich_types(self.annotation)
        self._advice = "give it an annotation that restores it, or convert it first"
        if self.annotation is not annotation:
            self._advice = (
                f"JSON cannot say how to restore {annotation}, so narrow that annotation or convert the value"
            )
        is_union = typing.get_origin(self.annotation) in (typing.Union, UnionType)
        members = typing.get_args(self.annotation) if is_union else [self.annotation or NoneType]
        # Exact types that need neither a check nor a conversion.
        self.plain = _SCALARS if self.annotation is Any else frozenset(kind for kind in _SCALARS if kind in members)

    def encode(self, value: Any) -> bytes:
        try:
            data = _encode(value)
            if type(value) in self.plain:
                return data
            plain = _decode(data)
            if data.count(b"[") + data.count(b"{") > MAX_NESTING and nesting_of(plain) > MAX_NESTING:
                raise RecursionError
            restored = self.restore(plain)
            # A class's own `==` may overlook a field, so only plain JSON is taken at its word.
            change = _find_change(value, restored, "") if self.rich_types or restored != value else None
        except ArgumentError:
            raise
        except RecursionError:
            raise ArgumentError(f"{self.label} contains itself, or is nested more than {MAX_NESTING} levels") from None
        except (TypeError, ValueError, ArithmeticError) as error:
            raise ArgumentError(f"{self.label} cannot be sent: {error}") from None
        if change:
            raise ArgumentError(f"{self.label}{change}: {self._advice}")
        return data

    def restore(self, plain: Any) -> Any:
        if self.annotation is Any or type(plain) in self.plain:
            return plain
        try:
            return msgspec.convert(plain, self.annotation, str_keys=True, dec_hook=_load_other)
        except msgspec.ValidationError as error:
            raise Misfit(f"{self.label} does not fit its annotation: {error}") from None


class Misfit(ArgumentError):
    """The annotation cannot read this JSON at all."""


def nesting_of(plain: Any) -> int:
    depth, level = 0, [plain] if type(plain) in (list, dict) else []
    while level:
        depth += 1
        level = [
            item
            for container in level
            for item in (container.values() if type(container) is dict else container)
            if type(item) is list or type(item) is dict
        ]
    return depth


def _find_change(sent: Any, restored: Any, path: str) -> str | None:
    """Describes the first difference. A tuple that arrives as a list is none: both are JSON's array."""
    parts: list[tuple[Any, Any, str]]
    if type(sent) in _SCALARS and sent == restored:
        return None
    if isinstance(sent, list | tuple) and isinstance(restored, list | tuple) and len(sent) == len(restored):
        parts = [(item, restored[index], f"[{index}]") for index, item in enumerate(sent)]
    elif isinstance(sent, dict) and isinstance(restored, dict):
        for key in sent.keys() - restored.keys():
            return f"{path} has the key {reprlib.repr(key)}, which would not arrive as {type(key).__name__}"
        parts = [(item, restored[key], f"[{reprlib.repr(key)}]") for key, item in sent.items()]
    elif type(sent) is type(restored) and (names := _field_names(sent)):
        parts = [(getattr(sent, name), getattr(restored, name), f".{name}") for name in names]
    elif _comparable(sent) == _comparable(restored):
        return None
    else:
        return f"{path} is {reprlib.repr(sent)} ({type(sent).__name__}) and would arrive as {reprlib.repr(restored)}"
    for left, right, step in parts:
        if change := _find_change(left, right, path + step):
            return change
    return None


def _field_names(value: Any) -> list[str]:
    if dataclasses.is_dataclass(value):
        return [field.name for field in dataclasses.fields(value)]
    if hasattr(value, "model_dump"):
        return [name for name, _ in value]
    return list(getattr(value, "__struct_fields__", ()))


def _comparable(value: Any) -> Any:
    """In the hour that clocks repeat, Python finds no datetime equal to one in another zone."""
    return (value.replace(tzinfo=None), value.utcoffset()) if isinstance(value, datetime) else value
