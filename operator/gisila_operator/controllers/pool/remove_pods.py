"""Removes pods from an autoscaled pool without interrupting a task.

The operator deletes no pod itself. It retires a worker, which then claims no more tasks, and waits until that worker is
idle. Then it gives the pod the lowest deletion cost and lowers the Deployment's replicas, and Kubernetes deletes it.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

from gisila.store import Store
from gisila.store.workers import leases
from gisila.store.workers.leases import WorkerRecord
from gisila_operator.autoscale.pods import is_ready, name_of
from gisila_operator.autoscale.retirement import Member, choose_leavers, removable
from gisila_operator.autoscale.watcher import PoolState
from gisila_operator.controllers.context import Context
from gisila_operator.controllers.rollout import template_of
from gisila_operator.kinds import Object, ref_of
from gisila_operator.runtime.client import ApiError

DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"
FIRST_TO_GO = str(-(2**31))
_RETIREMENT = 15_000  # milliseconds. It is renewed while it is wanted, so workers come back if the operator goes away.
_MARK_AGE = 0.5  # seconds for the ReplicaSet controller to see a cost, which reaches it by another watch than replicas


class ScaleStep(NamedTuple):
    replicas: int
    obstacle: str | None = None  # why that is still more than the target


class ScaleIn(NamedTuple):
    context: Context
    state: PoolState
    store: Store
    deployment: Object
    template: Object
    pods: Sequence[Object]  # the active ones

    async def step(self, target: int) -> ScaleStep:
        """Also takes back what an earlier step retired and `target` needs. Raises StoreError."""
        current: int = self.deployment["spec"]["replicas"]
        surplus = len(self.pods) - target
        if surplus <= 0 and not self.state.is_retiring and not any(map(_is_marked, self.pods)):
            return ScaleStep(target if target >= current or self._is_settled() else current)
        if surplus > 0 and not self._is_settled():  # retirements are left as they are, and lapse if this lasts
            self.state.is_retiring &= not self._is_rolling()
            return ScaleStep(max(current, target), "the rollout to finish" if self._is_rolling() else None)

        workers: dict[str, list[WorkerRecord]] = {name_of(pod): [] for pod in self.pods}
        for worker in await self.store.run(leases.list_workers()):
            workers.get(worker.identity.pod, []).append(worker)
        members = [_member(pod, workers[name_of(pod)]) for pod in self.pods]
        leavers = {member.name: member for member in choose_leavers(members, surplus)}
        self.state.is_retiring = True
        for name in workers:
            if name in leavers and workers[name]:
                leavers[name] = leavers[name]._replace(held=await self._retire(workers[name], _RETIREMENT))
            else:
                await self._retire([worker for worker in workers[name] if worker.is_retired], 0)
        self.state.is_retiring = bool(leavers)

        members = [leavers.get(member.name, member) for member in members]
        going = {member.name for member in removable(members, list(leavers.values()))}
        is_seen = await self._mark(going)
        if not leavers:
            return ScaleStep(max(current, target))
        busy = [member.name for member in members if member.held and (member.name in leavers or not member.is_ready)]
        obstacle = f"the tasks on {', '.join(sorted(busy)[:3])} to end" if busy else None
        return ScaleStep(len(self.pods) - len(going) if is_seen else current, obstacle)

    def _is_settled(self) -> bool:
        """Whether one ReplicaSet has all the pods. A Deployment splits a decrease among several as it sees fit."""
        status = self.deployment.get("status", {})
        return (
            status.get("observedGeneration") == self.deployment["metadata"]["generation"]
            and status.get("updatedReplicas", 0) == status.get("replicas", 0) == len(self.pods)
            and len(self.pods) <= self.deployment["spec"]["replicas"]
            and not self._is_rolling()
        )

    def _is_rolling(self) -> bool:
        templates = [self.deployment["spec"]["template"], *self.pods]
        return any(template_of(each) != template_of(self.template) for each in templates)

    async def _retire(self, workers: Sequence[WorkerRecord], milliseconds: int) -> int:
        """What they hold. A retired worker claims nothing more, so zero stays true."""
        self.context.lease.check()
        held = [await self.store.run(leases.retire(worker.id, milliseconds)) for worker in workers]
        return sum(filter(None, held))

    async def _mark(self, going: set[str]) -> bool:
        """Gives those pods, and no others, the lowest deletion cost. True once that has been so for a moment."""
        is_changed = False
        for pod in self.pods:
            if _is_marked(pod) != (name_of(pod) in going):
                cost = FIRST_TO_GO if name_of(pod) in going else None
                is_changed = True
                try:
                    changes = {"metadata": {"annotations": {DELETION_COST: cost}}}
                    self.context.cache.put(await self.context.api.patch(ref_of(pod), changes))
                except ApiError as error:
                    if error.code != 404:
                        raise
        if is_changed:
            self.state.marked_at = time.monotonic()
        return time.monotonic() - self.state.marked_at >= _MARK_AGE


def _is_marked(pod: Object) -> bool:
    return bool(pod["metadata"].get("annotations", {}).get(DELETION_COST) == FIRST_TO_GO)


def _member(pod: Object, workers: Sequence[WorkerRecord]) -> Member:
    if not workers:  # if it is ready, it is about to take a new lease, and could not be kept from claiming
        return Member(name_of(pod), is_ready(pod), held=int(is_ready(pod)))
    return Member(
        name=name_of(pod),
        is_ready=is_ready(pod),
        held=sum(worker.held for worker in workers),
        is_retired=all(worker.is_retired for worker in workers),
        longest_run=max((task.seconds for worker in workers for task in worker.activity.running), default=0),
    )
