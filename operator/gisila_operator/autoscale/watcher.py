"""Follows the demand on each GisilaQueue that has an autoscaled pool, and says what size each of those should be."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from gisila.errors import StoreError
from gisila.store import Store
from gisila.store.workers import leases
from gisila_operator.autoscale.measure import DemandReader
from gisila_operator.autoscale.model import Need, Pool
from gisila_operator.autoscale.pods import StartupTimes
from gisila_operator.autoscale.sizer import Sizer, seconds_between_readings
from gisila_operator.kinds import POOL, Ref
from gisila_operator.runtime.connections import RedisConnections
from gisila_operator.runtime.lease import Lease
from gisila_operator.runtime.logs import object_logger
from gisila_operator.runtime.workqueue import WorkQueue

log = logging.getLogger(__name__)

_SHORTEST_INTERVAL = 0.05
_RETRY_INTERVAL = 1.0
_EXIT_TIME = 2.0
_LAST_CHANCE = 2.0  # seconds for a live worker to renew a lease that a jump of Redis's clock has ended
_LONGEST_GAP = 3.0  # seconds without an answer that still count as being connected


@dataclass
class PoolState:
    """What is remembered of a pool. All of it can be found out again by the next leader."""

    startup: StartupTimes
    queue: Ref | None = None
    need: Need | None = None  # None until its queues have been read, and while they cannot be
    is_unreadable: bool = False
    advised_at: float = -math.inf
    is_retiring: bool = False
    marked_at: float = -math.inf  # when the deletion cost of one of its pods last changed
    freed: set[str] = field(default_factory=set)  # the workers of its terminated containers


@dataclass
class _Followed:
    pools: dict[str, Pool] = field(default_factory=dict)
    reader: DemandReader = field(default_factory=DemandReader)
    sizer: Sizer = field(default_factory=Sizer)
    interval: float = 0.0
    emptying_at: float = -math.inf  # when a pool was last on its way to zero
    connected_since: float | None = None
    expired_at: dict[str, float] = field(default_factory=dict)  # when each lease was first seen to have run out


class DemandWatcher:
    """`on_advice` gets a pool whose need has changed. A new reason for the same size waits for `reason_period`."""

    def __init__(
        self, connections: RedisConnections, lease: Lease, reason_period: float, on_advice: Callable[[Ref], None]
    ) -> None:
        self._connections = connections
        self._lease = lease
        self._reason_period = reason_period
        self._on_advice = on_advice
        self._states: dict[Ref, PoolState] = {}
        self._followed: dict[Ref, _Followed] = {}
        self._work = WorkQueue("demand", self._look)

    async def close(self) -> None:
        await self._work.close()

    def state_of(self, ref: Ref, known_startup: float | None) -> PoolState:
        if ref not in self._states:
            self._states[ref] = PoolState(StartupTimes(known_startup))
        return self._states[ref]

    def follow(self, queue: Ref, pool: Pool) -> None:
        """Also for a pool that is not autoscaled, since it takes a share of the work."""
        state = self._states[queue.sibling(POOL, pool.name)]
        if state.queue != queue:
            self._leave(state, pool.name)
            state.queue = queue
        pools = self._followed.setdefault(queue, _Followed()).pools
        before, pools[pool.name] = pools.get(pool.name), pool
        if not pool.policy:
            state.need, state.is_unreadable = None, False
        elif not before or before.policy != pool.policy:
            self._work.add(queue)

    def forget(self, ref: Ref) -> None:
        if state := self._states.pop(ref, None):
            self._leave(state, ref.name)

    def _leave(self, state: PoolState, name: str) -> None:
        if state.queue:
            del self._followed[state.queue].pools[name]
            if not self._followed[state.queue].pools:
                del self._followed[state.queue]
        state.queue = state.need = None

    async def _look(self, queue: Ref) -> float | None:
        followed, connection = self._followed.get(queue), self._connections.get(queue)
        if not followed or not any(pool.policy for pool in followed.pools.values()):
            if followed:
                followed.sizer, followed.connected_since = Sizer(), None
            return None
        try:
            if connection:
                return await self._size_pools(queue, followed, connection.store)
        except StoreError as error:
            object_logger(log, queue).debug("Could not read the demand: %s", error)
        # An unreadable queue is not an empty one: sizes stay, and the cooldown starts over when Redis is back.
        followed.sizer, followed.connected_since, followed.interval = Sizer(), None, 0
        is_known_fault = bool(connection or self._connections.problem(queue))
        for pool in followed.pools.values():
            if pool.policy:
                self._advise(queue.sibling(POOL, pool.name), None, is_known_fault)
        return _RETRY_INTERVAL

    async def _size_pools(self, queue: Ref, followed: _Followed, store: Store) -> float:
        pools, asked_at = list(followed.pools.values()), time.monotonic()
        measured = await store.run(followed.reader.measure(pools, followed.interval))
        now = time.monotonic()
        if followed.connected_since is None or now - asked_at > _LONGEST_GAP:
            followed.connected_since = now
        asked_for, pools = pools, list(followed.pools.values())
        if _what_is_measured(asked_for) != _what_is_measured(pools):  # one was edited during the wait
            followed.interval = 0
            return 0

        pools = [pool if pool.name in measured.published else pool._replace(is_proven=False) for pool in pools]
        for name, need in followed.sizer.size(now, pools, measured.readings).items():
            self._advise(queue.sibling(POOL, name), need, False)
            if not need.replicas and followed.pools[name].replicas:
                followed.emptying_at = now
        await self._free_orphans(followed, store, measured.has_orphans, now - followed.connected_since)
        # A last worker that is on its way out takes no task, and still keeps its queue from counting as unattended.
        followed.interval = seconds_between_readings(pools, measured.readings, now - followed.emptying_at < _EXIT_TIME)
        return _SHORTEST_INTERVAL if followed.reader.unattended else followed.interval

    def _advise(self, ref: Ref, need: Need | None, is_unreadable: bool) -> None:
        state, now = self._states[ref], time.monotonic()
        is_urgent = (need and need.replicas, is_unreadable) != (state.need and state.need.replicas, state.is_unreadable)
        if is_urgent or (need != state.need and now - state.advised_at >= self._reason_period):
            state.need, state.is_unreadable, state.advised_at = need, is_unreadable, now
            self._on_advice(ref)

    async def _free_orphans(self, followed: _Followed, store: Store, has_orphans: bool, connected_for: float) -> None:
        """A pod that is only now starting could not do this before it had itself been connected for a whole lease."""
        workers = await store.run(leases.list_workers()) if has_orphans else []
        now, expired = time.monotonic(), [worker for worker in workers if worker.is_expired]
        followed.expired_at = {worker.id: followed.expired_at.get(worker.id, now) for worker in expired}
        for worker in expired:
            if now - followed.expired_at[worker.id] >= _LAST_CHANCE:
                self._lease.check()
                await store.run(leases.recover_expired(worker.id, worker.lease, connected_for))


def _what_is_measured(pools: list[Pool]) -> list[object]:
    return [(pool.name, pool.queues, pool.policy is None) for pool in pools]
