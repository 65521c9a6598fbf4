"""When a cron expression fires in a time zone.

cronsim reads the fields and finds the days. Times are placed on the real clock here, by Debian's rules for clock
changes: a job with a fixed minute and hour runs once on such a day, and any other job follows the real clock.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim

_MINUTE = timedelta(minutes=1)


def fire_times(fields: str, zone: ZoneInfo, after: datetime) -> Iterator[datetime]:
    """In UTC, in order, and all later than `after`. `fields` is a normalized expression."""
    local = after.astimezone(UTC).astimezone(zone)
    wall = local.replace(tzinfo=None, fold=0)
    minute, hour, *_ = fields.split()
    if minute.startswith("*") or hour.startswith("*"):
        # During the first pass of a repeated hour, earlier wall-clock times are still to come.
        repeated = local.replace(fold=1).astimezone(UTC) - local.astimezone(UTC)
        candidates = _on_every_pass(_wall_times(fields, wall - repeated), zone)
    else:
        candidates = (_on_first_pass(each, zone) for each in _wall_times(fields, wall))
    for moment in candidates:
        if moment > after:
            yield moment
            after = moment


@lru_cache(maxsize=4096)
def describe(fields: str) -> str:
    return _parsed(fields).explain()


@lru_cache(maxsize=256)
def _parsed(fields: str) -> CronSim:
    return CronSim(fields, datetime(2000, 1, 1, tzinfo=UTC))


def _wall_times(fields: str, after: datetime) -> Iterator[datetime]:
    """cronsim is asked only for the days: it walks minute by minute, which is slow across a long outage."""
    hours, minutes = sorted(_parsed(fields).hours), sorted(_parsed(fields).minutes)
    days = CronSim(f"0 0 {fields.split(maxsplit=2)[2]}", datetime.combine(after.date(), time()) - _MINUTE)
    for day in days:
        for hour in hours:
            if day > after or hour >= after.hour:
                walls = (day + (60 * hour + minute) * _MINUTE for minute in minutes)
                yield from (wall for wall in walls if wall > after)


def _passes(wall: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """Equal for most times. In order for a repeated time, and reversed for a skipped one."""
    return wall.replace(tzinfo=zone).astimezone(UTC), wall.replace(tzinfo=zone, fold=1).astimezone(UTC)


def _on_first_pass(wall: datetime, zone: ZoneInfo) -> datetime:
    first, second = _passes(wall, zone)
    while first > second:  # skipped: run at the jump
        wall += _MINUTE
        first, second = _passes(wall, zone)
    return first


def _on_every_pass(walls: Iterator[datetime], zone: ZoneInfo) -> Iterator[datetime]:
    second_passes: list[datetime] = []
    for wall in walls:
        first, second = _passes(wall, zone)
        if first > second:
            continue
        while second_passes and second_passes[0] < first:
            yield second_passes.pop(0)
        yield first
        if first < second:
            second_passes.append(second)
