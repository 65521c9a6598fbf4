"""Looks up schedules by name or by state, and works out their coming runs."""

from collections.abc import Sequence
from typing import Any, Literal

from gisila.monitoring.status import OVERDUE_AFTER
from gisila.schedules.entry import RESOURCE_PREFIX, BeatEntry
from gisila.schedules.occurrences import slot_after
from gisila.store import Op
from gisila.store.schedules import browse, schedules
from gisila.store.schedules.mirror import decode_entry
from gisila.store.schedules.state import ScheduleState
from gisila.times import to_epoch_ms

Only = Literal["failing", "paused", "late"]
Condition = Literal["active", "paused", "suspended", "error", "no worker", "late"]
NEVER = 2**62


def matching_ids(text: str, only: Only | None, now: int) -> Op[list[str]]:
    """Of the schedules whose names hold `text`, in order of name."""
    if only == "failing":
        ids = yield from browse.failing_schedules()
    elif only == "paused":
        ids = (yield from browse.schedule_totals()).paused
    elif only == "late":
        ids = yield from browse.due_schedules(now - OVERDUE_AFTER)
    else:
        ids = yield from schedules.schedule_ids()
    named = sorted((each.removeprefix(RESOURCE_PREFIX), each) for each in ids)
    return [each for name, each in named if text.lower() in name.lower()]


def condition_of(schedule: ScheduleState, now: int) -> Condition:
    if schedule.paused or schedule.suspended:
        return "paused" if schedule.paused else "suspended"
    if schedule.error:
        return "error"
    if schedule.waiting_for_route:
        return "no worker"
    return "late" if schedule.next_run and to_epoch_ms(schedule.next_run) < now - OVERDUE_AFTER else "active"


def read_entries(ids: Sequence[str]) -> Op[dict[str, BeatEntry]]:
    """Returns the definitions of resources. Redis does not hold those of entries in code."""
    rows = yield from schedules.read_rows(ids, "beat")
    return {row.id: decode_entry(row.id, row.details[1]) for row in rows if row and row.details[1]}


def coming_runs(schedule: ScheduleState, entry: BeatEntry | None, namespace: str, until: int, most: int) -> list[int]:
    """Epoch milliseconds, with jitter. For an entry in code, only the next one is known."""
    if not schedule.next_run:
        return []
    times, offset = [to_epoch_ms(schedule.next_run)], entry.jitter_offset(namespace) if entry else 0
    while entry and len(times) < most and times[-1] <= until:
        times.append(slot_after(entry.schedule, times[-1] - offset, entry.start_ms) + offset)
    return [time for time in times if time <= until]


def describe(schedule: ScheduleState, now: int) -> dict[str, Any]:
    """Returns the schedule as `gisila schedules --json` prints it."""
    return {
        "name": schedule.name,
        "id": schedule.id,
        "task": schedule.task,
        "queue": schedule.queue,
        "schedule": schedule.description,
        "state": condition_of(schedule, now),
        "error": schedule.error,
        "last_run": schedule.last_run,
        "next_run": schedule.next_run,
        "last_outcome": schedule.last_outcome and schedule.last_outcome._asdict(),
        "missed": schedule.missed,
        "skipped": schedule.skipped,
    }
