"""A schedule in words, with the runs that it would have if it were applied now."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from gisila.resources import ScheduleResource
from gisila.schedules.zones import load_zone
from gisila.times import format_duration


@dataclass(frozen=True)
class Preview:
    namespace: str
    name: str
    task: str
    schedule: str
    runs: list[datetime]  # in the schedule's zone, before jitter


def preview(resource: ScheduleResource, now: datetime, count: int) -> Preview:
    spec, entry = resource.spec, resource.entry()
    words = entry.schedule.describe()
    if spec.start_at:
        words += f", from {spec.start_at.isoformat()}"
    elif spec.every:
        words += ", from when it is applied"
        entry = replace(entry, start_at=now)
        now -= timedelta(milliseconds=1)  # the first slot is the start itself
    if entry.jitter:
        words += f", up to {format_duration(entry.jitter)} later"
    if spec.suspend:
        words += ", suspended"
    zone = load_zone(spec.time_zone)
    runs = [] if spec.suspend else [slot.astimezone(zone) for slot in entry.upcoming(now, count)]
    return Preview(resource.metadata.namespace, resource.metadata.name, spec.task, words, runs)
