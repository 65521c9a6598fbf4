"""What the autoscaler reads from a pool's pods, and how long they take to get ready. No I/O."""

import math
from collections import deque
from collections.abc import Iterable, Sequence

from gisila_operator.kinds import Object, is_terminating
from gisila_operator.manifests.workers import CONTAINER

_ASSUMED_STARTUP = 10.0  # seconds, until a start has been seen
_LONGEST_STARTUP = 600.0  # a slower start was an outage


def active(pods: Iterable[Object]) -> list[Object]:
    """Those that count towards a Deployment's replicas."""
    ended = ("Failed", "Succeeded")
    return [pod for pod in pods if not is_terminating(pod) and pod.get("status", {}).get("phase") not in ended]


def name_of(pod: Object) -> str:
    return str(pod["metadata"]["name"])


def is_ready(pod: Object) -> bool:
    conditions = pod.get("status", {}).get("conditions", [])
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def worker_status(pod: Object) -> Object:
    containers = pod.get("status", {}).get("containerStatuses", [])
    return next((container for container in containers if container["name"] == CONTAINER), {})


def is_lost(pod: Object) -> bool:
    """When a node goes silent its pods are marked unready, but what it last said of their containers stays."""
    conditions = {each["type"]: each for each in pod.get("status", {}).get("conditions", [])}
    has_gates = conditions.get("Ready", {}).get("reason") == "ReadinessGatesNotReady"
    return conditions.get("ContainersReady", {}).get("status") == "True" and not is_ready(pod) and not has_gates


def restarts_of(pod: Object) -> int:
    return int(worker_status(pod).get("restartCount", 0))


class StartupTimes:
    """Timed on the operator's own clock, since the clocks of nodes may be off."""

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
        return self.measured or _ASSUMED_STARTUP

    def note(self, now: float, pods: Sequence[Object]) -> None:
        """Call it on every change of the pods. Those of the first call started at an unknown time and are not timed."""
        names = {name_of(pod) for pod in pods}
        unready = {name_of(pod) for pod in pods if not is_ready(pod)}
        for pod in pods:
            if name_of(pod) in self._starting - unready and not restarts_of(pod):
                seconds = now - self._unready_since[name_of(pod)]
                if seconds <= _LONGEST_STARTUP:
                    self._recent.append(max(1, math.ceil(seconds)))
        self._starting = unready & (self._starting | (names - self._seen if self._seen is not None else set()))
        self._unready_since = {name: self._unready_since.get(name, now) for name in unready}
        self._seen = names

    def has_stuck_pods(self, now: float) -> bool:
        return any(now - since > 2 * self.expected + 10 for since in self._unready_since.values())
