"""What the three kinds have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, ClassVar, Self

import msgspec

from gisila.resources.fields import Model, ObjectName, Rule, Timestamp
from gisila.resources.status import Column
from gisila.tasks.serialization import MAX_NESTING, nesting_of
from gisila.times import parse_duration

GROUP = "gisila.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"


class SpecError(ValueError):
    """A spec that the API server accepts but that cannot work. It stalls that resource alone."""

    def __init__(self, field: str, problem: str, reason: str = "InvalidSpec") -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field
        self.problem = problem
        self.reason = reason  # for the Stalled condition


@contextmanager
def blaming(field: str, reason: str = "InvalidSpec") -> Iterator[None]:
    """Turns a `ValueError` into a `SpecError` about that field."""
    try:
        yield
    except ValueError as error:
        raise SpecError(field, str(error), reason) from error


def read_duration(field: str, text: str | None) -> timedelta:
    """Zero if it is unset. The API server checks how a duration is written, but cannot add it up."""
    with blaming(field):
        return parse_duration(text or "0")


def name_at_most(length: int, why: str) -> Rule:
    return Rule(
        f"must have at most {length} characters, {why}",
        f"size(self.metadata.name) <= {length}",
        lambda self: len(self.metadata.name) <= length,
        field="metadata.name",
    )


class Metadata(Model, frozen=True, kw_only=True):
    name: str
    namespace: str = "default"
    uid: str = ""
    generation: int = 0
    resource_version: str = ""
    creation_timestamp: Timestamp | None = None
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)


class QueueRef(Model, frozen=True, kw_only=True):
    name: ObjectName
    """The name of a GisilaQueue in the same Kubernetes namespace."""


class Resource(Model, frozen=True, kw_only=True):
    kind: ClassVar[str]
    plural: ClassVar[str]
    short_name: ClassVar[str]
    columns: ClassVar[tuple[Column, ...]]
    scale: ClassVar[Mapping[str, str] | None] = None  # the paths of the scale subresource

    metadata: Metadata

    @classmethod
    def from_object(cls, body: Mapping[str, Any]) -> Self:
        """Reads what the API server holds. Fields from a newer CRD are passed over."""
        if nesting_of(body.get("spec")) > MAX_NESTING:
            raise SpecError("spec", f"is nested more than {MAX_NESTING} levels")
        with blaming("spec"):
            return msgspec.convert(body, cls)

    def check(self) -> None:
        """Raises `SpecError` for what the API server cannot see."""
        raise NotImplementedError
