"""Times `gisila validate` on growing numbers of schedules: `python benchmarks/validate.py`."""

import random
import statistics
import subprocess
import sys
import time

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


def seconds_to_validate(manifests: bytes) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "gisila", "validate"], input=manifests, capture_output=True, check=True)
    return time.perf_counter() - started


if __name__ == "__main__":
    for count in (5, 500, 5000):
        chance = random.Random(count)
        manifests = "".join(schedule(number, chance) for number in range(count)).encode()
        print(f"{count:5} schedules: {statistics.median(seconds_to_validate(manifests) for _ in range(3)):.2f} s")
