"""The ways in which JSON can fail to fit an annotation. The class decides whether a task waits or fails."""

import re

import msgspec

from gisila.errors import ArgumentError


class Misfit(ArgumentError):
    """The annotation cannot read this JSON at all."""


class Incomplete(Misfit):
    """The JSON lacks what the annotation requires. Another version of the annotation may not require it."""


class UnknownPart(ArgumentError):
    """The JSON has a field, an enum member or a class that only another version of the annotation has."""


_UNKNOWN = re.compile(r"Invalid (enum )?value|Object contains unknown field")
_INCOMPLETE = re.compile(r"Object missing required field|Expected `array` of (at least )?length [^<>]|.*, got `null`")
# In this order, since each member of a union reports its own errors.
_PYDANTIC_ERRORS: list[tuple[type[ArgumentError], set[str]]] = [
    (UnknownPart, {"enum", "literal_error", "union_tag_invalid"}),
    (Incomplete, {"missing", "missing_argument", "union_tag_not_found"}),
    (UnknownPart, {"extra_forbidden", "unexpected_keyword_argument", "unexpected_positional_argument"}),
]


def kind_of(error: BaseException) -> type[ArgumentError]:
    """Classifies a validation error of msgspec's or of Pydantic's."""
    if isinstance(error, ArgumentError):
        return type(error)
    if isinstance(error, msgspec.ValidationError):
        if error.__cause__ and not str(error).startswith("Invalid enum value"):
            return kind_of(error.__cause__)
        return UnknownPart if _UNKNOWN.match(str(error)) else Incomplete if _INCOMPLETE.match(str(error)) else Misfit
    details = error.errors() if hasattr(error, "error_count") else []  # type: ignore[attr-defined]
    for kind, names in _PYDANTIC_ERRORS:
        if any(each["type"] in names for each in details):
            return kind
    for each in details:
        if each["input"] is None or (each["type"] == "too_long" and "Tuple" in each["ctx"]["field_type"]):
            return Incomplete
    return Misfit
