"""Keeps a pool from flapping: it grows at once, and shrinks only to the most that it needed during its cooldown."""

from collections import deque

from gisila_operator.autoscale.model import Need, Reason

_UNKNOWN = Reason("Cooldown", "The size that it had")


class Cooldown:
    def __init__(self, now: float, replicas: int) -> None:
        """Nothing is known of the time before `now`, so the pool's present size counts as needed then."""
        self._peaks = deque([(now, Need(replicas, _UNKNOWN))])  # in time order, each lower than the one before

    def smooth(self, now: float, need: Need, seconds: float) -> Need:
        peaks = self._peaks
        while peaks and peaks[-1][1].replicas <= need.replicas:
            peaks.pop()
        while peaks and peaks[0][0] <= now - seconds:
            peaks.popleft()
        peaks.append((now, need))
        _, peak = peaks[0]
        return (
            need if peak is need else Need(peak.replicas, Reason("Cooldown", f"Cooling down from: {peak.reason.text}"))
        )
