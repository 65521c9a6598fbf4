"""Counts runs, at as little cost to each run as possible. Other threads read the totals."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping

from gisila.worker.history import Described, Ranked, Undescribed

DURATION_BOUNDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, 3600.0)
_OTHER_OUTCOMES = ("failed", "retried", "revoked", "interrupted")
_RECENT = 20  # between two heartbeats


class Meter:
    """The counts of one task in one queue."""

    __slots__ = ("by_duration", "other_outcomes", "recent", "recent_unsuccessful", "seconds", "successes", "waited")

    def __init__(self) -> None:
        self.by_duration = [0] * (len(DURATION_BOUNDS) + 1)
        self.seconds = 0.0
        self.waited = 0  # milliseconds
        self.successes = 0
        self.other_outcomes: Counter[str] = Counter()  # the other outcomes
        self.recent: deque[Described | Undescribed] = deque(maxlen=_RECENT)
        self.recent_unsuccessful: deque[Described] = deque(maxlen=_RECENT)  # so that successes do not push them out

    def add_unsuccessful(self, ended: Described) -> None:
        self.other_outcomes[ended.record.outcome] += 1
        self.recent_unsuccessful.append(ended)

    def outcomes(self) -> dict[str, int]:
        return {"succeeded": self.successes} | {outcome: self.other_outcomes[outcome] for outcome in _OTHER_OUTCOMES}


def totals_by_queue(meters: Mapping[tuple[str, str], Meter]) -> dict[str, Counter[str]]:
    """Sums the meters under the field names of the store's `Counters`. The autoscaler also gets them by task."""
    totals: dict[str, Counter[str]] = {}
    for (queue, task), meter in list(meters.items()):
        runs, microseconds = sum(meter.by_duration), int(meter.seconds * 1e6)
        totals.setdefault(queue, Counter()).update(
            {f"runs|{task}": runs, f"run_microseconds|{task}": microseconds},
            runs=runs,
            failed=meter.other_outcomes["failed"],
            retried=meter.other_outcomes["retried"],
            run_microseconds=microseconds,
            wait_milliseconds=meter.waited,
        )
    return totals


def take_recent(meters: Mapping[tuple[str, str], Meter]) -> Iterator[Ranked]:
    """Empties the meters' lists of recent runs.

    Each run comes with its rank among those of its task, so that a frequent task cannot crowd out a rare one.
    """
    for meter in list(meters.values()):
        for recent in (meter.recent, meter.recent_unsuccessful):
            for rank in range(len(recent)):
                yield rank, recent.popleft()
