"""Values travel as JSON. One that would not come back as it was sent is refused."""

import dataclasses
import reprlib
import typing
from types import NoneType, UnionType
from typing import Any

import msgspec

from gisila.errors import ArgumentError

MAX_NESTING = 100
_SCALARS = frozenset({int, str, bool, NoneType})  # not float: NaN and the infinities are not JSON
_decode = msgspec.json.Decoder().decode


def _dump_model(value: Any) -> Any:
    if not hasattr(value, "model_dump"):  # Pydantic's interface
        raise TypeError(f"{type(value).__name__} has no JSON form")
    return value.model_dump(mode="json", by_alias=True)


def _load_model(kind: Any, value: Any) -> Any:
    # msgspec refuses the plain value unless it is an instance of the annotation.
    return kind.model_validate(value) if hasattr(kind, "model_validate") else value


_encode = msgspec.json.Encoder(enc_hook=_dump_model).encode


class Codec:
    """The JSON form of values that have one annotation. `label` names them in errors."""

    def __init__(self, annotation: Any, label: str) -> None:
        self.label = label
        self.annotation = annotation if _is_supported(annotation) else Any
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
        except RecursionError:
            raise self._too_deep() from None
        except (TypeError, ValueError, OverflowError) as error:
            raise ArgumentError(f"{self.label} cannot be sent: {error}") from None
        if data.count(b"[") + data.count(b"{") > MAX_NESTING and _nesting(plain) > MAX_NESTING:
            raise self._too_deep()
        restored = self.restore(plain)
        if restored != value and (change := _find_change(value, restored, "")):
            raise ArgumentError(f"{self.label}{change}: give it an annotation that restores it, or convert it first")
        return data

    def restore(self, plain: Any) -> Any:
        if self.annotation is Any or type(plain) in self.plain:
            return plain
        try:
            return msgspec.convert(plain, self.annotation, str_keys=True, dec_hook=_load_model)
        except msgspec.ValidationError as error:
            raise ArgumentError(f"{self.label} does not fit its annotation: {error}") from None

    def _too_deep(self) -> ArgumentError:
        return ArgumentError(f"{self.label} contains itself, or is nested more than {MAX_NESTING} levels deep")


def _is_supported(annotation: Any) -> bool:
    """Anything else, such as a protocol or an ambiguous union, is treated as no annotation."""
    if annotation is object or getattr(annotation, "_is_protocol", False):
        return False
    origin = typing.get_origin(annotation) or annotation
    if getattr(origin, "__name__", "") in ("Iterable", "Hashable"):
        return False
    try:
        msgspec.json.Decoder(annotation)
    except (TypeError, NameError):
        return False
    return True


def _nesting(plain: Any) -> int:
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
    if sent == restored:
        return None
    parts: list[tuple[Any, Any, str]]
    if isinstance(sent, list | tuple) and isinstance(restored, list | tuple) and len(sent) == len(restored):
        parts = [(item, restored[index], f"[{index}]") for index, item in enumerate(sent)]
    elif isinstance(sent, dict) and isinstance(restored, dict):
        for key in sent.keys() - restored.keys():
            return f"{path} has the key {reprlib.repr(key)}, which would not arrive as {type(key).__name__}"
        parts = [(item, restored[key], f"[{reprlib.repr(key)}]") for key, item in sent.items()]
    elif dataclasses.is_dataclass(sent) and type(sent) is type(restored):
        names = [field.name for field in dataclasses.fields(sent)]
        parts = [(getattr(sent, name), getattr(restored, name), f".{name}") for name in names]
    else:
        return f"{path} is {reprlib.repr(sent)} ({type(sent).__name__}) and would arrive as {reprlib.repr(restored)}"
    return next(filter(None, (_find_change(left, right, path + step) for left, right, step in parts)), None)
