"""Empties a queue by acting as a worker that runs nothing, so keys are released and waiting workflows end."""

from collections.abc import Callable

from gisila import outcomes
from gisila.message import UNREADABLE, Failure, State, decode_message, new_id
from gisila.names import check_name
from gisila.settlement import Settlement
from gisila.store import leases
from gisila.store.demand import read_demand
from gisila.store.exchange import Finished, Plan, exchange
from gisila.store.request import Op, pairs

_BATCH = 250
_LEASE = 30_000
_RESULT_TTL = 60_000  # long enough to tell whoever waits; a purge is often meant to free memory
_PURGED = Failure("Purged", "the task's queue was purged")


def purge(
    queue: str,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Op[int]:
    """Revokes as many messages as are ready, delayed or held now. Running tasks go on. Gives how many."""
    counts = (yield from read_demand([check_name(queue, "queue")])).queues[queue]
    total = counts.ready + counts.delayed + sum(counts.held.values())
    purger, plan = new_id(), Plan([queue], everything=True)
    yield from leases.register(purger, _LEASE, [queue], leases.Identity(host="purge"))
    settlements: list[Settlement] = []
    done = sequence = 0
    has_more = True
    while settlements or has_more:
        sequence += 1
        want = 0 if should_stop() else min(_BATCH, total - done)
        claim = yield from exchange(purger, sequence, Finished(settlements=settlements), want, plan)
        on_progress(done, total)
        settlements = [_drop(task_id, raw, queue) for task_id, raw in pairs(claim.batches[0][1]).items()]
        done += sum(not each.returns for each in settlements)
        has_more = bool(claim.wake_at) and done < total
        yield from leases.renew(purger, 0, leases.Activity(), {})
    yield from leases.seize(purger, leases.Cause("", is_crash=False), only_if_expired=False)
    return done


def _drop(task_id: str, raw: bytes | int, queue: str) -> Settlement:
    if isinstance(raw, int):  # left out of a long list after a lost reply
        return Settlement(task_id, queue, returns=True)
    try:
        message = decode_message(raw)
    except UNREADABLE:
        return Settlement(task_id, queue)
    message.id = task_id
    claimed = outcomes.Claimed(message, raw, queue)
    return outcomes.unsuccessful(claimed, State.REVOKED, _PURGED, _RESULT_TTL, _RESULT_TTL)
