"""Decides which of an entry's slots run and which are missed.

Times are epoch milliseconds. The caller passes the present in, so nothing here reads a clock.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from gisila.schedules.entry import BeatEntry
from gisila.schedules.occurrences import has_slots, slot_after, slots_between
from gisila.schedules.schedule import CalendarSchedule, IntervalSchedule
from gisila.times import from_epoch_ms, to_epoch_ms

ON_TIME_MS = 60_000
MAX_CAUGHT_UP = 100
_LATE_RUNS = {"Skip": 0, "Latest": 1, "All": MAX_CAUGHT_UP}


class Plan(NamedTuple):
    cursor: int | None  # once the plan is carried out, every slot up to here is dealt with
    runs: Sequence[int] = ()
    missed: tuple[int, int] | None = None  # how many slots, and the last of them
    last_run: int | None = None  # what to record if a run is enqueued


def next_slot(entry: BeatEntry, cursor: int) -> int:
    return slot_after(entry.schedule, cursor, entry.start_ms)


def plan(entry: BeatEntry, cursor: int | None, now: int, offset: int = 0) -> Plan:
    """What to do at `now` for an entry that runs `offset` after each slot. A new entry has no cursor."""
    clock = now - offset
    if not has_slots(entry.schedule):
        return _ask_schedule(entry, cursor, clock)
    if cursor is None:
        cursor = _first_cursor(entry, now, clock)
    slots = slots_between(entry.schedule, cursor, clock, entry.start_ms)
    if not slots:
        return Plan(cursor)
    first_run = _first_to_run(entry, slots, clock)
    if entry.deadline_ms is not None:
        first_run = max(first_run, bisect_left(slots, clock - entry.deadline_ms))
    cursor = clock if entry.counts_from_last_run else slots[-1]
    missed = (first_run, slots[first_run - 1]) if first_run else None
    return Plan(cursor, slots[first_run:], missed, slots[-1] if entry.catch_up else clock)


def _first_cursor(entry: BeatEntry, now: int, clock: int) -> int:
    if isinstance(entry.schedule, IntervalSchedule) and entry.start_ms is None:
        return now - entry.schedule.period_ms
    return (clock if entry.catch_up else _window_start(entry, clock)) - 1


def _first_to_run(entry: BeatEntry, slots: Sequence[int], clock: int) -> int:
    if entry.catch_up is None:
        return len(slots) - (slots[-1] >= _window_start(entry, clock))
    return max(0, bisect_left(slots, clock - ON_TIME_MS) - _LATE_RUNS[entry.catch_up])


def _window_start(entry: BeatEntry, clock: int) -> int:
    """The earliest slot for which `is_due` still holds."""
    if isinstance(entry.schedule, CalendarSchedule):
        return to_epoch_ms(entry.schedule.window_start(from_epoch_ms(clock)))
    assert isinstance(entry.schedule, IntervalSchedule)
    return clock - entry.schedule.period_ms + 1


def _ask_schedule(entry: BeatEntry, last_run: int | None, clock: int) -> Plan:
    if entry.start_ms is not None and clock < entry.start_ms:
        return Plan(last_run)
    is_due = entry.schedule.is_due(None if last_run is None else from_epoch_ms(last_run), from_epoch_ms(clock))
    if isinstance(is_due, tuple):  # Celery's is_due answers (due, seconds), which is always true
        raise TypeError(f"{type(entry.schedule).__name__}.is_due must return True or False, not a tuple")
    return Plan(clock, [clock], last_run=clock) if is_due else Plan(last_run)
