"""`gisila validate` on schedules of every kind, from the command's start to its exit."""

import random
import subprocess
import time

from benchmarks.case import Figures, check
from benchmarks.handlers import CASE
from benchmarks.stage import Stage
from benchmarks.systems.base import program
from benchmarks.work.drain import rated

ZONES = ("UTC", "Europe/Berlin", "America/New_York", "Asia/Tokyo")


def schedule(number: int, chance: random.Random) -> str:
    hour, minute, zone = chance.randrange(24), chance.randrange(60), chance.choice(ZONES)
    timing = chance.choice(
        [
            f"every: {chance.randrange(1, 900)}s",
            f"dailyAt: {hour}:{minute:02}\n  timeZone: {zone}",
            f"cron: {minute} {hour} * * {chance.randrange(7)}\n  timeZone: {zone}",
        ]
    )
    return (
        f"---\napiVersion: gisila.dev/v1alpha1\nkind: BeatSchedule\nmetadata:\n  name: schedule-{number}\n"
        f"spec:\n  queueRef: {{name: shop}}\n  task: reports.build\n  kwargs: {{tenant: {number}}}\n  {timing}\n"
    )


async def schedules(stage: Stage) -> Figures:
    chance = random.Random(CASE.count)
    return rated(_seconds_to_validate("".join(schedule(number, chance) for number in range(CASE.count))))


def _seconds_to_validate(manifests: str) -> float:
    began = time.time()
    done = subprocess.run(program("gisila", "validate"), input=manifests, capture_output=True, text=True, check=True)
    seconds = time.time() - began
    check(f"{CASE.count:,} resources, 0 errors" in done.stdout, "not every resource was checked")
    return seconds
