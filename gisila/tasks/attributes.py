"""Carries the attributes of a dataclass that are not fields, such as a time that `__post_init__` notes.

They travel in the object's JSON, under the key that is reserved for a model's state.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from gisila.tasks.differences import CHILDLESS, LEAVES, SEQUENCES, change_in_state, is_attribute, is_model, keys_of

STATE_KEY = "$gisila.model"


def add_attributes(sent: Any, restored: Any, plain: Any) -> bool:
    """Adds to the JSON those that the restored value lacks or has made anew. Returns whether there were any."""
    twins = {id(holder): each for each, holder in _objects_in(restored, plain)}
    found = False
    for each, holder in _objects_in(sent, plain):
        rebuilt = getattr(twins.get(id(holder)), "__dict__", {})
        for name, value in vars(each).items():
            if is_attribute(each, name) and (name not in rebuilt or change_in_state(value, rebuilt[name])):
                holder.setdefault(STATE_KEY, {})[name] = value
                found = True
    return found


def restore_attributes(restored: Any, plain: Any) -> set[int]:
    """Returns the ids of the JSON objects whose attributes it has set."""
    holders = set()
    for each, holder in _objects_in(restored, plain):
        attributes = holder.get(STATE_KEY)
        if type(attributes) is dict and all(is_attribute(each, name) for name in attributes):
            holders.add(id(holder))
            for name, item in attributes.items():
                kind = type(vars(each).get(name))  # with no annotation, the class's own value shows the type
                is_rich = kind in CHILDLESS - LEAVES and item is not None
                vars(each)[name] = msgspec.convert(item, kind) if is_rich else item
    return holders


def _objects_in(value: Any, plain: Any) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each object that can have such attributes, with its JSON. It does not look inside sets."""
    pairs: Iterable[tuple[Any, Any]] = ()
    if is_model(type(value)):
        if type(plain) is dict and STATE_KEY in plain:  # a dump goes through validators, which may refuse the key
            pairs = [(item, plain.get(name)) for name, item in vars(value).items()]
    elif type(plain) is dict and (keys := keys_of(type(value))) is not None:
        if hasattr(value, "__dict__"):
            yield value, plain
        pairs = [(getattr(value, name, None), plain.get(key)) for key, name in keys.items() if name]
    elif type(plain) is dict and isinstance(value, Mapping):
        items = map(value.get, plain) if value.keys() == plain.keys() else value.values()
        pairs = zip(items, plain.values(), strict=False)
    elif type(plain) is list and isinstance(value, SEQUENCES):
        pairs = zip(value, plain, strict=False)
    for item, part in pairs:
        yield from _objects_in(item, part)
