"""One object of a manifest file, and where its fields were written."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Location = tuple[str | int, ...]  # keys and indexes, from the top of an object

MAX_DEPTH = 100
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep"


class Surprise(NamedTuple):
    """Something that was read, but perhaps not as it was meant."""

    location: Location
    message: str
    is_about_type: bool = False  # no surprise where a schema says which type is meant


@dataclass
class Document:
    body: Any
    line: int
    lines: dict[Location, int] = field(default_factory=dict)
    surprises: list[Surprise] = field(default_factory=list)

    def line_of(self, location: Location) -> int:
        """The line of that field, or else of the nearest one above it."""
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, self.line)


@dataclass
class Unreadable(Exception):
    line: int
    problem: str
