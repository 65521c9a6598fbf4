"""Works out the slots of the built-in schedules, in epoch milliseconds, quickly enough for thousands of entries."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import timedelta
from functools import lru_cache
from typing import overload
from zoneinfo import ZoneInfo

from gisila.schedules import cron
from gisila.schedules.schedule import CalendarSchedule, CronSchedule, DailySchedule, IntervalSchedule, Schedule
from gisila.times import from_epoch_ms, to_epoch_ms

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
    """The slots later than `after`, up to and including `until`. They are counted, not listed."""
    first = slot_after(schedule, after, start)
    if isinstance(schedule, IntervalSchedule):
        return range(first, until + 1, schedule.period_ms)
    assert isinstance(schedule, CalendarSchedule)
    if until < first + _MINUTE_MS:
        return (first,) if first <= until else ()
    return _CalendarSlots(schedule, first, until)


# Many entries share an expression, and each asks about the same minute.
@lru_cache(maxsize=32_768)
def _calendar_slot_after(fields: str, zone: ZoneInfo, minute: int) -> int:
    return to_epoch_ms(next(cron.fire_times(fields, zone, from_epoch_ms(minute * _MINUTE_MS))))


class _CalendarSlots(Sequence[int]):
    """Like a range, so that an outage costs by the day and not by the slot."""

    def __init__(self, schedule: CalendarSchedule, first: int, until: int) -> None:
        self._counts = [0]  # of the slots before each day, and then of all
        self._days: list[tuple[int, Sequence[int], int]] = []
        # A time in a skipped hour may belong to the day before the jump.
        eve = from_epoch_ms(first).astimezone(schedule.zone).date() - timedelta(days=1)
        after = first - 1
        for moment, times in cron.fire_days(schedule.fields, schedule.zone, eve, from_epoch_ms(until)):
            start = to_epoch_ms(moment)
            low, high = bisect_right(times, after - start), bisect_right(times, until - start)
            if low < high:
                self._days.append((start, times, low))
                self._counts.append(self._counts[-1] + high - low)
                after = start + times[high - 1]

    def __len__(self) -> int:
        return self._counts[-1]

    @overload
    def __getitem__(self, index: int) -> int: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[int]: ...

    def __getitem__(self, index: int | slice) -> int | Sequence[int]:
        position = range(len(self))[index]
        if isinstance(position, range):
            return [self[each] for each in position]
        day = bisect_right(self._counts, position) - 1
        start, times, low = self._days[day]
        return start + times[low + position - self._counts[day]]
