"""What the resource models are made of.

The string under each field is its description in `kubectl explain` and in the reference pages.
"""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
from msgspec import Meta

from gisila import names
from gisila import times as durations


class Rule(NamedTuple):
    """A check that refuses a resource: `cel` runs in the API server, and its twin `holds` runs offline."""

    message: str
    cel: str
    holds: Callable[[Any], object] | None = None  # None when it compares with the stored object
    field: str = ""  # the child that the message is about


class Model(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    rules: ClassVar[tuple[Rule, ...]] = ()

    def to_object(self) -> dict[str, Any]:
        """As the API server takes it, without the fields that are at their default."""
        return dict(msgspec.json.decode(msgspec.json.encode(self)))


def matching(pattern: str, message: str) -> Rule:
    """A rule instead of a schema `pattern`, whose only message would be the regular expression."""
    return Rule(message, f"self.matches(r'{pattern}')", re.compile(pattern).fullmatch)


def text(max_length: int, *rules: Rule) -> Meta:
    """A bounded string. The API server needs the bound to estimate what the rules cost."""
    return Meta(max_length=max_length, extra={"rules": rules})


def between(least: int, most: int) -> Meta:
    return Meta(ge=least, le=most)


_DURATION = matching(durations.PATTERN, "must be a duration like 500ms, 90s, 1h30m or 7d")
_NOT_ZERO = Rule(
    "must be longer than zero", "!self.matches('^[0dhms]+$')", lambda self: not re.match("[0dhms]+$", self)
)
_NAME = matching(names.NAME_PATTERN, "must start with an ASCII letter, digit or _, then use those and . : / -")
OBJECT_NAME = matching(
    r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$",
    "must be a Kubernetes name: lower-case letters, digits, - and ., with a letter or digit at each end",
)

Duration = Annotated[str, text(55, _DURATION)]
PositiveDuration = Annotated[str, text(55, _DURATION, _NOT_ZERO)]
Name = Annotated[str, text(names.MAX_NAME_LENGTH, _NAME)]
ObjectName = Annotated[str, text(253, OBJECT_NAME)]
Image = Annotated[str, text(1024, matching(r"^[!-~]+$", "must be an image name, without spaces"))]
Replicas = Annotated[int, between(0, 10_000)]
Timestamp = Annotated[datetime, Meta(tz=True)]
Object = dict[str, Any]  # passed through whole
