"""Counts schedules, and finds the due and the failing ones, without decoding their records."""

from typing import NamedTuple

from gisila.store.request import Op, Script
from gisila.store.schedules.state import scope_of

_BROWSE = Script("schedules/browse")
_DUE = Script("schedules/due")


class ScheduleTotals(NamedTuple):
    in_code: int
    resources: int
    are_resources_suspended: bool
    paused: list[str]


def schedule_totals() -> Op[ScheduleTotals]:
    total, resources, is_suspended, paused = yield _BROWSE("totals")
    return ScheduleTotals(total - resources, resources, bool(is_suspended), sorted(map(bytes.decode, paused)))


def due_schedules(until_ms: int) -> Op[list[str]]:
    """The ids of all that are due by then."""
    is_suspended, ids = yield _DUE(until_ms)
    return [each for each in map(bytes.decode, ids) if not (is_suspended and scope_of(each) == "resources")]


def failing_schedules() -> Op[list[str]]:
    """The ids of those whose last run failed, or that the beat cannot evaluate or send."""
    cursor, ids = b"0", set[bytes]()
    while True:
        cursor, found = yield _BROWSE("failing", cursor)
        ids.update(found)
        if cursor == b"0":
            return sorted(map(bytes.decode, ids))
