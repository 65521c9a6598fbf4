"""Divides each queue's slots among the pools that consume it, so that no work is counted twice."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from gisila_operator.autoscale.capacity import Capacity
from gisila_operator.autoscale.model import Need, Pool, Reason

_NO_WORK = Reason("Idle", "No task is waiting, running or due soon")
_COVERED = Reason("Covered", "Other pools have room for the work in its queues")
_MINIMUM = Reason("Minimum", "Set by spec.autoscale.minReplicas")
_UNPROVEN = Reason("FirstPod", "One pod shows that the pod template works, and which tasks it knows")


def share(
    slots: Mapping[str, Capacity], consumers: Mapping[str, Sequence[Pool]], pools: Iterable[Pool]
) -> dict[str, Need]:
    """The need of each autoscaled pool, before any cooldown."""
    shares: dict[str, dict[str, float]] = {}  # by pool, then by queue
    for queue in sorted(slots, key=lambda queue: (len(consumers[queue]), queue)):  # those with the least choice first
        left = slots[queue].amount
        for limit in _LIMITS:
            for pool in sorted(consumers[queue], key=lambda pool: (len(pool.queues), pool.name)):
                taken = shares.setdefault(pool.name, {})
                room = max(limit(pool), _pods(pool, taken)) * pool.concurrency - sum(taken.values())
                if (amount := min(left, room)) > 0:
                    taken[queue] = taken.get(queue, 0) + amount
                    left -= amount
    return {pool.name: _need(pool, shares.get(pool.name, {}), slots) for pool in pools if pool.policy}


def least(pool: Pool) -> Need:
    """What the pool has even with no work."""
    assert pool.policy
    if pool.policy.min_replicas:
        return Need(pool.policy.min_replicas, _MINIMUM)
    return Need(0, _NO_WORK) if pool.is_proven else Need(1, _UNPROVEN)


def _most(pool: Pool) -> int:
    return pool.policy.max_replicas if pool.policy else pool.replicas


def _working(pool: Pool, replicas: int) -> int:
    return min(replicas, _most(pool) if pool.usable is None else pool.usable)


# Work goes to pods that are there anyway, then to those that are there now, then to new ones. A pool whose pods do not
# start comes last, so that it cannot keep work from one whose pods do.
_LIMITS: tuple[Callable[[Pool], int], ...] = (
    lambda pool: _working(pool, least(pool).replicas if pool.policy else pool.replicas),
    lambda pool: _working(pool, pool.replicas),
    lambda pool: _working(pool, _most(pool)),
    _most,
)


def _pods(pool: Pool, taken: Mapping[str, float]) -> int:
    return math.ceil(round(sum(taken.values()) / pool.concurrency, 9))


def _need(pool: Pool, taken: Mapping[str, float], slots: Mapping[str, Capacity]) -> Need:
    floor, pods = least(pool), min(_pods(pool, taken) + pool.lost * bool(taken), _most(pool))
    if pods <= floor.replicas:
        is_covered = not floor.replicas and not slots.keys().isdisjoint(pool.queues)
        return Need(0, _COVERED) if is_covered else floor
    reason = slots[max(taken, key=lambda queue: taken[queue])].reason
    if pods == _most(pool) > 1:
        reason = reason._replace(text=f"{reason.text}; the pool is at maxReplicas")
    return Need(pods, reason)
