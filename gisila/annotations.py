"""What an annotation can restore from JSON."""

import typing
from typing import Any

import msgspec
from msgspec import inspect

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
