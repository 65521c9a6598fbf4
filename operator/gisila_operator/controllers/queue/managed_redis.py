"""Runs a Redis for a GisilaQueue that names none."""

import re
import secrets
from dataclasses import replace

from gisila.resources import QueueResource, SpecError
from gisila.resources.queue import ManagedRedis
from gisila.store.connection.endpoint import Endpoint, parse_url
from gisila_operator.controllers.context import Context
from gisila_operator.controllers.queue import ownership
from gisila_operator.controllers.queue.external_redis import secret_value
from gisila_operator.controllers.rollout import is_rolled_out, judge_rollout
from gisila_operator.kinds import SECRET, STATEFUL_SET, Object, Ref
from gisila_operator.manifests import redis as manifests
from gisila_operator.manifests.common import CONNECTION_ANNOTATION, Component
from gisila_operator.manifests.secrets import PASSWORD_KEY, password_secret, revision_of
from gisila_operator.runtime.client import to_bytes
from gisila_operator.runtime.conditions import NotReady, condition, stalled, waiting

_SMALLEST_VOLUME, _SMALLEST_MEMORY = 32 * 2**20, 16 * 2**20


async def ensure_password(context: Context, component: Component, *, outlives_owner: bool) -> Object:
    """The Secret with the component's generated password. It is made once and never overwritten."""
    fresh = password_secret(component, secrets.token_hex(24), outlives_owner=outlives_owner)
    return await context.applier.get_own(fresh) or await context.api.create(SECRET, fresh)


def managed_endpoint(queue: QueueResource, secret: Object) -> Endpoint:
    password = secret_value(secret, PASSWORD_KEY)
    if not re.fullmatch(r"[ !#-\[\]-~]+", password):  # it stands in quotes in Redis's configuration
        problem = f'The password in the Secret {secret["metadata"]["name"]} must be ASCII without " and \\'
        raise NotReady(stalled("InvalidSecret", problem))
    return replace(parse_url(manifests.redis_url(queue)), password=password)


async def apply_redis(context: Context, queue: QueueResource, secret: Object) -> None:
    managed = queue.spec.redis.managed or ManagedRedis()
    stateful_set = manifests.redis_stateful_set(queue, managed, _max_memory(managed), revision_of(secret))
    for manifest in (manifests.redis_service(queue), manifests.redis_volume(queue, managed), stateful_set):
        await context.applier.apply(manifest)


def runs_as_asked(context: Context, ref: Ref, queue: QueueResource, secret: Object) -> bool:
    """Whether Redis is up, and neither the spec nor the password has changed since an operator last used it."""
    stateful_set = context.cache.children(ref, STATEFUL_SET).get(manifests.redis_of(queue).name)
    claim = condition(queue.status, ownership.CLAIMED)
    if not (stateful_set and claim and claim.observed_generation == queue.metadata.generation):
        return False
    spec = stateful_set["spec"]
    revision = spec["template"]["metadata"].get("annotations", {}).get(CONNECTION_ANNOTATION)
    return spec["replicas"] > 0 and is_rolled_out(stateful_set) and revision == revision_of(secret)


def require_running(context: Context, ref: Ref, queue: QueueResource) -> None:
    redis = manifests.redis_of(queue)
    stateful_set = context.cache.children(ref, STATEFUL_SET).get(redis.name)
    if not stateful_set:
        raise NotReady(waiting("RedisStarting", "Waiting for the Redis pod"))
    readiness = judge_rollout(stateful_set, context.pods_of(ref, redis.role), "Redis")
    if readiness.reason in ("PodsNotReady", "Updating"):
        raise NotReady(waiting("RedisStarting", f"Waiting for the pod {redis.name}-0"))
    if not readiness.is_ready:
        raise NotReady(readiness)


def _max_memory(managed: ManagedRedis) -> int:
    resources = manifests.DEFAULT_RESOURCES if managed.resources is None else managed.resources
    try:
        memory = resources.get("limits", {}).get("memory") or resources.get("requests", {}).get("memory")
        memory_bytes = to_bytes(memory) if memory else None
    except (AttributeError, TypeError, ValueError, ArithmeticError):
        raise SpecError("spec.redis.managed.resources", "must give memory like limits: {memory: 640Mi}") from None
    volume_bytes = to_bytes(managed.storage)
    if volume_bytes < _SMALLEST_VOLUME or (memory_bytes and memory_bytes < _SMALLEST_MEMORY):
        raise SpecError("spec.redis.managed", "Redis needs at least 32Mi of storage and 16Mi of memory")
    return manifests.max_memory(volume_bytes, memory_bytes)
