"""What the last few readings of a queue show that one cannot."""

from bisect import bisect_right
from collections import deque
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from gisila_operator.autoscale.model import Reading

# Rates are the median of three spans. A single burst falls into one of them, so it counts as backlog and no more.
_SPAN = 4.0
_SPANS = 3
_REPORTING_LAG = 2.0  # workers report the runs that ended about once a second


class Trend(NamedTuple):
    arrivals: float = 0.0  # tasks a second
    load: float = 0.0  # the slots that keep up with them
    least_run_time: float = 0.0  # the mean run time is at least this, going by how slowly the backlog moves


class _Point(NamedTuple):
    at: float
    busy: float  # slot-seconds so far
    running: int
    backlog: float
    runs: int


class History:
    def __init__(self) -> None:
        self._points: deque[_Point] = deque()
        self._saturated_since: float | None = None

    def add(self, now: float, reading: Reading, target_wait: float) -> Trend:
        points = self._points
        if points and reading.runs < points[-1].runs:  # Redis lost its data
            points.clear()
        busy = points[-1].busy + (now - points[-1].at) * points[-1].running if points else 0.0
        points.append(_Point(now, busy, reading.running, reading.backlog, reading.runs))
        while len(points) > 1 and points[1].at <= now - _SPANS * _SPAN:
            points.popleft()

        if not (reading.running and reading.backlog):
            self._saturated_since = None
        elif self._saturated_since is None:
            self._saturated_since = now

        edges = [self._point_at(now - _SPAN * back) for back in range(_SPANS, -1, -1)]
        slots_per_arrival = min(reading.backlog_run_time, target_wait)
        arrivals, loads = zip(*(_rates(*span, slots_per_arrival) for span in pairwise(edges)), strict=True)
        return Trend(max(0.0, median(arrivals)), max(0.0, median(loads)), self._least_run_time())

    def _point_at(self, moment: float) -> _Point:
        return self._points[max(0, bisect_right(self._points, moment, key=lambda point: point.at) - 1)]

    def _least_run_time(self) -> float:
        if self._saturated_since is None:
            return 0.0
        first, last = self._point_at(self._saturated_since), self._points[-1]
        if last.at - first.at < _REPORTING_LAG:
            return 0.0
        return (last.busy - first.busy) / (last.runs - first.runs + last.running)


def _rates(first: _Point, last: _Point, slots_per_arrival: float) -> tuple[float, float]:
    """Whatever arrived has ended, is running or has piled up."""
    seconds = last.at - first.at
    if not seconds:
        return 0.0, 0.0
    piled_up = last.backlog - first.backlog
    arrived = last.runs - first.runs + last.running - first.running + piled_up
    return arrived / seconds, (last.busy - first.busy + piled_up * slots_per_arrival) / seconds
