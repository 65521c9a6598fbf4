"""Only one GisilaQueue, in one cluster, may use a Redis namespace. Its name is kept in Redis."""

from gisila.resources import QueueResource
from gisila.resources.status import QueueStatus
from gisila.store import Store
from gisila.store.health import claim_namespace
from gisila_operator.kinds import Ref
from gisila_operator.runtime.client import ApiClient, ApiError
from gisila_operator.runtime.conditions import ConditionUpdate, Readiness, condition, stalled

CLAIMED = "NamespaceClaimed"
TAKEN = "NamespaceTaken"


async def claimant_of(api: ApiClient, ref: Ref) -> str:
    """A cluster has no name, so the uid of kube-system stands for it. With Roles alone, that of our namespace does."""
    try:
        namespace = await api.get_namespace("kube-system")
    except ApiError as error:
        if error.code != 403:
            raise
        namespace = await api.get_namespace(ref.namespace)
    return f"{namespace['metadata']['uid']}/{ref.namespace}/{ref.name}"


async def claim(store: Store, claimant: str, queue: QueueResource) -> str:
    """The namespace's owner, after claiming it if this queue may."""
    status = queue.status
    last = condition(status, CLAIMED)
    was_ours = last is not None and last.status == "True"
    # Once for each version of the spec, so that two queues that name each other do not take turns for ever.
    was_tried = last and last.observed_generation == queue.metadata.generation and status.redis == str(store.endpoint)
    if was_tried and not was_ours and status.owner:
        return status.owner  # without asking: if Redis came back empty, the owner must be the first to claim it

    owner = (await store.run(claim_namespace(claimant))).owner
    may_take = (
        not queue.spec.redis.is_external  # its own volume, restored from a backup
        or (was_ours and owner == status.owner)  # itself, as it was known under other rights
        or (not was_tried and owner == queue.spec.redis.take_over_from)
    )
    if owner != claimant and may_take:
        owner = (await store.run(claim_namespace(claimant, take_over=True))).owner
    return owner


def is_taken(status: QueueStatus) -> bool:
    """Whether the queue's pods must keep away from Redis."""
    last = condition(status, CLAIMED)
    return last is not None and last.status == "False"


def claimed(namespace: str) -> ConditionUpdate:
    return ConditionUpdate(CLAIMED, True, "Claimed", f"This queue owns the Redis namespace {namespace}")


def taken(namespace: str, owner: str) -> tuple[ConditionUpdate, Readiness]:
    message = (
        f"The Redis namespace {namespace} belongs to another GisilaQueue. Use another Redis or redis.namespace, "
        f"or take it over by setting spec.redis.takeOverFrom to {owner}"
    )
    return ConditionUpdate(CLAIMED, False, TAKEN, message), stalled(TAKEN, message)
