"""Counts runs as cheaply as it can be done. Other threads read the totals."""

from collections import Counter
from collections.abc import Mapping

DURATION_BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0)


class Meter:
    """One task in one queue."""

    __slots__ = ("by_duration", "endings", "seconds", "waited")

    def __init__(self) -> None:
        self.by_duration = [0] * (len(DURATION_BOUNDS) + 1)
        self.seconds = 0.0
        self.waited = 0  # milliseconds
        self.endings: Counter[str] = Counter()  # all but success: failed, retried, revoked, abandoned


def totals_by_queue(meters: Mapping[tuple[str, str], Meter]) -> dict[str, Counter[str]]:
    """Under the names of the store's Counters."""
    totals: dict[str, Counter[str]] = {}
    for (queue, _), meter in list(meters.items()):
        totals.setdefault(queue, Counter()).update(
            runs=sum(meter.by_duration),
            failed=meter.endings["failed"],
            retried=meter.endings["retried"],
            run_microseconds=int(meter.seconds * 1e6),
            wait_milliseconds=meter.waited,
        )
    return totals
