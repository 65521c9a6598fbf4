"""Decides how many pods a WorkerPool has."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gisila.resources import PoolResource
from gisila_operator.kinds import Object, Ref
from gisila_operator.links import Link
from gisila_operator.reconcile.context import Context
from gisila_operator.status import Notice


class ObservedPool(NamedTuple):
    ref: Ref
    pool: PoolResource
    template: Object  # the pod template that is about to be applied
    deployment: Object | None
    pods: list[Object]  # with their metadata and status, but not their spec
    link: Link | None  # None while the queue's Redis has not been reached


class Size(NamedTuple):
    replicas: int
    reason: str
    needed: int | None = None  # how many ready pods make the pool Ready; by default, all
    status: Mapping[str, Any] = {}  # further fields of PoolStatus
    notices: tuple[Notice, ...] = ()
    recheck_in: float | None = None  # seconds


async def decide_size(context: Context, observed: ObservedPool) -> Size:
    spec = observed.pool.spec
    if spec.autoscale:
        return Size(max(spec.autoscale.min_replicas, 1), "Set by spec.autoscale.minReplicas")
    return Size(spec.replicas, "Set by spec.replicas")
