"""The slots of the built-in schedules in epoch milliseconds, cheap enough to work out for thousands of entries."""

from array import array
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from gisila import cron
from gisila.instants import from_epoch_ms, to_epoch_ms
from gisila.schedule import CalendarSchedule, CronSchedule, DailySchedule, IntervalSchedule, Schedule

MAX_LISTED = 5000  # calendar slots are found one by one, so a long span is listed in parts
_MINUTE_MS = 60_000


def has_slots(schedule: Schedule) -> bool:
    """False for a user's subclass, even of a built-in schedule: only its `is_due` knows when it runs."""
    return type(schedule) in (IntervalSchedule, DailySchedule, CronSchedule)


def slot_after(schedule: Schedule, after: int, start: int | None) -> int:
    """No slot comes before `start`. An interval counts from there, or else from `after`."""
    if start is not None:
        after = max(after, start - 1)
    if isinstance(schedule, IntervalSchedule):
        return after + schedule.period_ms - (0 if start is None else (after - start) % schedule.period_ms)
    assert isinstance(schedule, CalendarSchedule)
    return _calendar_slot_after(schedule.fields, schedule.zone, after // _MINUTE_MS)


def slots_between(schedule: Schedule, after: int, until: int, start: int | None) -> Sequence[int]:
    """The slots later than `after`, up to and including `until`. Of a calendar, only the first `MAX_LISTED`."""
    first = slot_after(schedule, after, start)
    if isinstance(schedule, IntervalSchedule):
        return range(first, until + 1, schedule.period_ms)
    assert isinstance(schedule, CalendarSchedule)
    if until < first + _MINUTE_MS:
        return (first,) if first <= until else ()
    return _calendar_slots(schedule.fields, schedule.zone, first, until // _MINUTE_MS)


# Many entries share an expression, and each asks about the same minute.
@lru_cache(maxsize=32_768)
def _calendar_slot_after(fields: str, zone: ZoneInfo, minute: int) -> int:
    return to_epoch_ms(next(cron.fire_times(fields, zone, from_epoch_ms(minute * _MINUTE_MS))))


@lru_cache(maxsize=512)
def _calendar_slots(fields: str, zone: ZoneInfo, first: int, last_minute: int) -> Sequence[int]:
    slots = map(to_epoch_ms, cron.fire_times(fields, zone, from_epoch_ms(first - 1)))
    return array("q", islice(takewhile(lambda slot: slot <= last_minute * _MINUTE_MS, slots), MAX_LISTED))
