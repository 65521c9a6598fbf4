"""A GisilaQueue becomes a Redis, a connection Secret and a beat Deployment."""

from typing import Any

from msgspec.structs import replace

from gisila.errors import MigrationNeeded, StoreError
from gisila.names import DEFAULT_QUEUE
from gisila.resources import QueueResource
from gisila.resources.status import QueueStatus
from gisila.store import Store
from gisila.store.connection.endpoint import Endpoint
from gisila.store.memory import Memory, read_memory
from gisila.store.tasks.demand import read_demand
from gisila.store.tidy import tidy
from gisila_operator.controllers.context import Context
from gisila_operator.controllers.queue import managed_redis, migration, ownership
from gisila_operator.controllers.queue.dashboard import remove_dashboard, run_dashboard
from gisila_operator.controllers.queue.external_redis import read_endpoint
from gisila_operator.controllers.rollout import judge_rollout
from gisila_operator.kinds import SCHEDULE, Object, Ref
from gisila_operator.manifests.beat import beat_deployment, beat_of
from gisila_operator.manifests.redis import redis_of
from gisila_operator.manifests.secrets import Connection, connection_secret, revision_of
from gisila_operator.runtime.conditions import Finding, Notice, NotReady, Verdict, collecting, condition, worst
from gisila_operator.runtime.connections import MIGRATION_NEEDED, PATIENCE, Link, judge_store_error
from gisila_operator.runtime.reporter import status_of

AT_RISK = "TasksAtRisk"
CROWDING = "DeadLettersCrowd"
_CROWDING_ADVICE = (
    "Dead letters take a large share of Redis, and are never dropped to make room for work. "
    "`gisila dead` shows their causes; `gisila dead replay` or `gisila dead discard` frees the room"
)
_WHILE_WAITING = 2.0  # seconds; no watch reports a Secret or Redis


async def reconcile_queue(context: Context, ref: Ref) -> float | None:
    body = context.find(ref)
    if body is None:
        context.children.forget(ref)
        await context.links.remove(ref)
        return None

    run = _Run(context, ref, body)
    with collecting(run.verdicts):
        queue = QueueResource.from_object(body)
        queue.check()
        with collecting(run.verdicts):
            await (run.use_external_redis(queue) if queue.spec.redis.is_external else run.run_managed_redis(queue))
        with collecting(run.verdicts):
            await run.run_beat(queue)
        await run.run_dashboard(queue)

    verdict = worst(run.verdicts)
    context.links.explain_absence(ref, verdict)
    run.note(schedules=len(context.cache.children(ref, SCHEDULE)))
    await context.reporter.report(body, run.status, verdict, run.findings, run.notices)
    is_waiting = (verdict.is_reconciling and not verdict.is_ready) or verdict.reason == MIGRATION_NEEDED
    return min(context.settings.poll_period, _WHILE_WAITING) if is_waiting else context.settings.poll_period


def connection_of(status: QueueStatus) -> Connection | None:
    """Kept in status, so that pods are still looked after while Redis or the user's Secret is away."""
    if status.secret_name and status.connection_revision:
        return Connection(status.secret_name, status.connection_revision)
    return None


class _Run:
    """Each step edits the status in memory. It is saved once, at the end."""

    def __init__(self, context: Context, ref: Ref, body: Object) -> None:
        self.context = context
        self.ref = ref
        self.status = status_of(body, QueueStatus)
        self.is_taken = ownership.is_taken(self.status)
        self.verdicts: list[Verdict] = []
        self.findings: list[Finding] = []
        self.notices: list[Notice] = []

    def note(self, **fields: Any) -> None:
        self.status = replace(self.status, **fields)

    async def use_external_redis(self, queue: QueueResource) -> None:
        endpoint = await read_endpoint(self.context.kube, self.ref, queue)
        # Pods get only a connection that has worked, so a mistyped address or password takes none of them down.
        await self.link(queue, endpoint)
        await self.publish(queue, endpoint)

    async def run_managed_redis(self, queue: QueueResource) -> None:
        secret = await managed_redis.ensure_password(self.context, redis_of(queue), outlives_owner=True)
        endpoint = managed_redis.managed_endpoint(queue, secret)
        await self.publish(queue, endpoint)
        if not self.context.links.get(self.ref) and managed_redis.runs_as_asked(self.context, self.ref, queue, secret):
            # A new operator's own changes would restart Redis, so they wait for the migration. A user's do not.
            with collecting(self.verdicts):
                await self.link(queue, endpoint)
            if not any(verdict.reason == MIGRATION_NEEDED for verdict in self.verdicts):
                await managed_redis.apply_redis(self.context, queue, secret)
                managed_redis.require_running(self.context, self.ref, queue)
            return
        with collecting(self.verdicts):
            await managed_redis.apply_redis(self.context, queue, secret)
        managed_redis.require_running(self.context, self.ref, queue)
        await self.link(queue, endpoint)

    async def publish(self, queue: QueueResource, endpoint: Endpoint) -> None:
        secret = await self.context.children.apply(connection_secret(queue, endpoint.url))
        self.note(secret_name=secret["metadata"]["name"], connection_revision=revision_of(secret))
        self.note(redis=str(endpoint), redis_namespace=queue.redis_namespace)

    async def link(self, queue: QueueResource, endpoint: Endpoint) -> None:
        link = self.context.links.get(self.ref)
        if not link or (link.store.endpoint, link.store.namespace) != (endpoint, queue.redis_namespace):
            claimant = await ownership.claimant_of(self.context.kube, self.ref)
            link = Link(Store(endpoint, queue.redis_namespace, PATIENCE), claimant)
        try:
            await self._claim(queue, link)
            await self.context.links.put(self.ref, link)
            await self._inspect(link.store)
        except MigrationNeeded:
            raise NotReady(await self._await_migration(queue, link)) from None
        except StoreError as error:
            raise NotReady(judge_store_error(error)) from None
        finally:
            if self.context.links.get(self.ref) != link:
                await link.store.close()

    async def run_beat(self, queue: QueueResource) -> None:
        if connection := connection_of(self.status):
            replicas = 0 if self.is_taken else queue.spec.beat.replicas
            image = self.context.image_for(self.ref, beat_of(queue))
            deployment = await self.context.children.apply(beat_deployment(queue, connection, image, replicas))
            self.note(ready_beats=deployment.get("status", {}).get("readyReplicas", 0))
            # One is enough: the others only stand by.
            pods = self.context.pods_of(self.ref, "beat")
            self.verdicts.append(judge_rollout(deployment, pods, "beat", needed=min(replicas, 1)))

    async def run_dashboard(self, queue: QueueResource) -> None:
        if not queue.spec.dashboard.enabled or self.is_taken:  # it could act on the new owner's tasks
            await remove_dashboard(self.context, self.ref, queue)
        elif connection := connection_of(self.status):
            self.verdicts.append(await run_dashboard(self.context, self.ref, queue, connection))

    async def _claim(self, queue: QueueResource, link: Link) -> None:
        self.context.lease.check()
        owner = await ownership.claim(link.store, link.claimant, queue)
        self.note(owner=owner, redis=str(link.store.endpoint), redis_namespace=queue.redis_namespace)
        self.is_taken = owner != link.claimant
        if self.is_taken:
            finding, verdict = ownership.taken(queue.redis_namespace, owner)
            self.findings.append(finding)
            if self.context.links.get(self.ref):
                await self.context.links.remove(self.ref)
            raise NotReady(verdict)
        self.findings.append(ownership.claimed(queue.redis_namespace))

    async def _await_migration(self, queue: QueueResource, link: Link) -> Verdict:
        """The namespace's owner cannot be read, so pods get this connection only if they were on that Redis before."""
        endpoint = link.store.endpoint
        is_in_use = self.status.redis == str(endpoint) and not self.is_taken
        if is_in_use:
            await self.context.links.remove(self.ref)
            await self.publish(queue, endpoint)  # the password may be new, and Redis has just accepted it
        secret_name = self.status.secret_name if is_in_use else None
        return migration.needed(queue, endpoint, secret_name, self.context.settings.image)

    async def _inspect(self, store: Store) -> None:
        demand = await store.run(read_demand([DEFAULT_QUEUE]))
        self.note(paused_queues=tuple(demand.paused_queues), paused_tasks=tuple(demand.paused_tasks))
        await store.run(tidy())
        memory = await store.run(read_memory())
        for finding in (_risk(memory), _crowding(memory)):
            self.findings.append(finding)
            before = condition(self.status, finding.type)
            if finding.holds and not (before and before.message == finding.message):
                self.notices.append(Notice("Warning", finding.type, finding.message))


def _risk(memory: Memory) -> Finding:
    if memory.warning:
        return Finding(AT_RISK, True, "RedisMemory", memory.warning)
    if memory.health:
        return Finding(AT_RISK, False, "NoRisk", "")
    return Finding(AT_RISK, None, "InfoDenied", "The Redis user may not run INFO")


def _crowding(memory: Memory) -> Finding:
    if memory.do_dead_letters_crowd:
        return Finding(CROWDING, True, "ManyDeadLetters", _CROWDING_ADVICE)
    return Finding(CROWDING, False, "RoomForWork", "")
