"""Kubernetes' own rules for the `metadata` of any object."""

import re
from collections.abc import Iterator
from typing import Any

from gisila.resources.fields import OBJECT_NAME
from gisila.validation.document import Location

METADATA_FIELDS = (
    *("name", "namespace", "labels", "annotations", "generateName", "finalizers", "ownerReferences"),
    *("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"),
    *("deletionTimestamp", "deletionGracePeriodSeconds"),
)

_WORD = "[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_WORD_RULE = "up to 63 letters, digits, -, _ and ., with a letter or digit at each end"


def metadata_errors(metadata: Any) -> Iterator[tuple[Location, str]]:
    if not isinstance(metadata, dict):
        yield ("metadata",), "must be a mapping"
        return
    name, namespace = metadata.get("name"), metadata.get("namespace")
    if name in (None, ""):
        yield ("metadata", "name"), "is required"
    elif problem := _name_problem(name, 253):
        yield ("metadata", "name"), problem
    if namespace not in (None, "") and (problem := _name_problem(namespace, 63)):
        yield ("metadata", "namespace"), problem
    elif namespace and "." in namespace:
        yield ("metadata", "namespace"), "must have no dots"
    for section in ("labels", "annotations"):
        entries = metadata.get(section)
        if isinstance(entries, dict):
            for key, value in entries.items():
                if value is not None and (problem := _entry_problem(section, key, value)):
                    yield ("metadata", section, key), problem
        elif entries is not None:
            yield ("metadata", section), "must be a mapping"


def _name_problem(name: Any, longest: int) -> str | None:
    if not isinstance(name, str):
        return "must be text: put it in quotes"
    if len(name) > longest:
        return f"must have at most {longest} characters"
    return None if OBJECT_NAME.holds and OBJECT_NAME.holds(name) else OBJECT_NAME.message


def _entry_problem(section: str, key: str, value: Any) -> str | None:
    prefix, slash, name = (key if section == "labels" else key.lower()).rpartition("/")
    if not re.fullmatch(_WORD, name) or (slash and _name_problem(prefix, 253)):
        return f"a key is an optional domain and /, then {_WORD_RULE}"
    if not isinstance(value, str):
        return "must be text: put it in quotes"
    if section == "labels" and not re.fullmatch(f"({_WORD})?", value):
        return f"a label's value is {_WORD_RULE}"
    return None
