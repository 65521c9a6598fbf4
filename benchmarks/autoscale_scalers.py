"""The two sides of the autoscaling simulation: the operator's own arithmetic, and KEDA with the HPA as documented."""

import math
from collections import deque
from typing import NamedTuple

from benchmarks.autoscale_loads import CRON_PERIOD
from benchmarks.autoscale_world import CONCURRENCY, MAX_REPLICAS, STARTUP, World
from gisila_operator.autoscale.model import Batch, Policy, Pool, Reading
from gisila_operator.autoscale.retirement import Member, choose_leavers, removable
from gisila_operator.autoscale.sizer import Sizer, seconds_between_readings


class Gisila:
    """It reads what the operator can: counts, and the mean of the runs that workers have reported."""

    grace = 30.0  # as short as the rival's default, so that deleting a busy pod would show

    def __init__(self, target_wait: float = 10, cooldown: float = 60) -> None:
        self._policy = Policy(0, MAX_REPLICAS, target_wait, cooldown)
        self._sizer = Sizer()
        self._reported = (-math.inf, 0, 0.0)  # when, runs, seconds
        self._marked: set[str] = set()

    def act(self, world: World) -> float:
        pools = [Pool("pool", ("queue",), CONCURRENCY, len(world.pods), self._policy, STARTUP)]
        readings = {"queue": self._read(world, pools[0].lead)}
        target = self._sizer.size(world.now, pools, readings)["pool"].replicas
        world.add_pods(target - len(world.pods))
        if len(world.pods) > target or any(pod.is_retired for pod in world.pods):
            self._shrink(world, target)
        # With no worker the operator would be woken at once. That is left out, to its disadvantage.
        return min(seconds_between_readings(pools, readings), 0.6 if self._marked else math.inf)

    def _read(self, world: World, lead: float) -> Reading:
        if world.now - self._reported[0] >= 1:
            self._reported = (world.now, world.runs, world.run_seconds)
        _, runs, seconds = self._reported

        def batches(size: int) -> tuple[Batch, ...]:
            return (Batch(size, seconds / runs if runs else None),) if size else ()

        oldest_wait = world.now - world.waiting[0].arrives if world.waiting else 0
        upcoming = batches(world.scheduled_within(lead))
        return Reading(batches(len(world.waiting)), upcoming, world.running, runs, oldest_wait)

    def _shrink(self, world: World, target: int) -> None:
        pods = {str(pod.number): pod for pod in world.pods}
        members = []
        for name, pod in pods.items():
            longest = max((world.now - started for started, _ in pod.running.values()), default=0)
            members.append(Member(name, pod.is_ready, len(pod.running), pod.is_retired, longest))
        leavers = choose_leavers(members, len(pods) - target)
        for member in members:
            world.set_retired(pods[member.name], member in leavers)
        going = {member.name for member in removable(members, leavers)}
        world.delete_pods([pods[name] for name in sorted(going & self._marked)])
        self._marked = going - self._marked


class KedaSettings(NamedTuple):
    """A ScaledObject with the `redis` list scaler. The defaults are those of KEDA, the HPA and a pod."""

    list_length: int = 5
    polling_interval: int = 30
    cooldown_period: int = 300
    stabilization: int = 300  # of scaling down
    limits_growth: bool = True  # to 4 pods or 100% in 15 s, whichever is more
    min_replicas: int = 0
    cron_replicas: int = 0  # a `cron` trigger, for the minute before each spike
    grace: float = 30


class Keda:
    """KEDA moves between zero and one. From one on, the HPA asks for a pod for each `list_length` waiting tasks."""

    SYNC_PERIOD = 15  # a flag of the controller manager, which a managed cluster does not let one set
    TOLERANCE = 0.1

    def __init__(self, settings: KedaSettings, phase: int = 0) -> None:
        """`phase` shifts its timers against the load."""
        self.grace = settings.grace
        self._settings = settings
        self._second = phase
        self._active_at = -math.inf
        self._recommendations: deque[tuple[float, int]] = deque()

    def act(self, world: World) -> float:
        settings, self._second = self._settings, self._second + 1
        is_in_window = -60 <= world.now % CRON_PERIOD - CRON_PERIOD // 2 < 0
        by_cron = settings.cron_replicas * is_in_window
        if self._second % settings.polling_interval == 0:
            if world.waiting or by_cron:
                self._active_at = world.now
            if world.now - self._active_at > settings.cooldown_period and not settings.min_replicas:
                self._resize(world, 0)
            elif not world.pods:
                self._resize(world, max(1, settings.min_replicas))
        if self._second % self.SYNC_PERIOD == 0 and world.pods:
            self._resize(world, self._by_hpa(world, by_cron))
        return 1

    def _by_hpa(self, world: World, by_cron: int) -> int:
        settings, current, recent = self._settings, len(world.pods), self._recommendations
        wanted = len(world.waiting) / settings.list_length
        desired = max(by_cron, current if abs(wanted / current - 1) <= self.TOLERANCE else math.ceil(wanted))
        while recent and recent[0][0] <= world.now - settings.stabilization:
            recent.popleft()
        recent.append((world.now, desired))
        if desired < current:
            desired = min(current, max(replicas for _, replicas in recent))
        elif settings.limits_growth:
            desired = min(desired, max(2 * current, current + 4))
        return max(1, settings.min_replicas, min(desired, MAX_REPLICAS))

    def _resize(self, world: World, replicas: int) -> None:
        """A ReplicaSet removes its unready pods and then its newest, busy or not."""
        world.add_pods(replicas - len(world.pods))
        world.delete_pods(world.pods[replicas:])
