"""Empties a queue by acting as a worker that runs nothing, so keys are released and waiting workflows end."""

from collections.abc import Callable, Mapping

from gisila import outcomes
from gisila.message import UNREADABLE, Failure, Result, State, decode_message, encode, new_id
from gisila.names import check_name
from gisila.settlement import Settlement
from gisila.store import leases
from gisila.store.demand import read_demand
from gisila.store.exchange import Finished, Plan, Success, exchange
from gisila.store.request import Op, pairs
from gisila.workflow import JOIN_TASK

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
    dropped = Finished()
    done = sequence = 0
    has_more = True
    while any(dropped) or has_more:
        sequence += 1
        want = 0 if should_stop() else min(_BATCH, total - done)
        claim = yield from exchange(purger, sequence, dropped, want, plan)
        on_progress(done, total)
        claimed = pairs(claim.batches[0][1])
        dropped = _drop_all(claimed, queue)
        done += sum(not isinstance(raw, int) for raw in claimed.values())
        has_more = bool(claim.wake_at) and done < total
        yield from leases.renew(purger, 0, leases.Activity(), {})
    yield from leases.seize(purger, leases.Cause("", is_crash=False), only_if_expired=False)
    return done


def _drop_all(claimed: Mapping[str, bytes], queue: str) -> Finished:
    """Most tasks need only their result stored, which the way of plain successes does in bulk."""
    plain, settlements = Success(queue, _RESULT_TTL, [], []), []
    for task_id, raw in claimed.items():
        if isinstance(ending := _drop(task_id, raw, queue), bytes):
            plain.ids.append(task_id)
            plain.records.append(ending)
        else:
            settlements.append(ending)
    return Finished([plain] if plain.ids else (), settlements)


def _drop(task_id: str, raw: bytes | int, queue: str) -> Settlement | bytes:
    if isinstance(raw, int):  # left out of a long list after a lost reply
        return Settlement(task_id, queue, returns=True)
    try:
        message = decode_message(raw)
    except UNREADABLE:
        return Settlement(task_id, queue)
    if not (message.then or message.branch or message.dedupe or message.schedule or message.task == JOIN_TASK):
        return encode(Result(State.REVOKED, message.task, error=_PURGED))
    message.id = task_id
    claimed = outcomes.Claimed(message, raw, queue)
    return outcomes.unsuccessful(claimed, State.REVOKED, _PURGED, _RESULT_TTL, _RESULT_TTL)
