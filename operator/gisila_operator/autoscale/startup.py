"""How long a pool's pods take to get ready. Timed on our own clock, since those of nodes may be off. No I/O."""

import math
from collections import deque
from collections.abc import Sequence

from gisila_operator.autoscale.pods import is_ready, name_of, restarts_of
from gisila_operator.kinds import Object

_ASSUMED = 10.0  # seconds, until a start has been seen
_LONGEST = 600.0  # a slower start was an outage


class StartupTimes:
    def __init__(self, known: float | None) -> None:
        self._recent = deque([known] if known else [], maxlen=3)
        self._unready_since: dict[str, float] = {}
        self._starting: set[str] = set()
        self._seen: set[str] | None = None

    @property
    def measured(self) -> float | None:
        """The slowest of the last few, in whole seconds."""
        return max(self._recent, default=None)

    @property
    def expected(self) -> float:
        return self.measured or _ASSUMED

    def note(self, now: float, pods: Sequence[Object]) -> None:
        """Call it on every change of the pods. Those of the first call started at an unknown time and are not timed."""
        names = {name_of(pod) for pod in pods}
        unready = {name_of(pod) for pod in pods if not is_ready(pod)}
        for pod in pods:
            if name_of(pod) in self._starting - unready and not restarts_of(pod):
                seconds = now - self._unready_since[name_of(pod)]
                if seconds <= _LONGEST:
                    self._recent.append(max(1, math.ceil(seconds)))
        self._starting = unready & (self._starting | (names - self._seen if self._seen is not None else set()))
        self._unready_since = {name: self._unready_since.get(name, now) for name in unready}
        self._seen = names

    def has_stuck_pods(self, now: float) -> bool:
        return any(now - since > 2 * self.expected + 10 for since in self._unready_since.values())
