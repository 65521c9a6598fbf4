"""Empties a queue by acting as a worker that runs nothing, so keys are released and waiting workflows end."""

from collections.abc import Callable

from gisila import outcomes
from gisila.message import UNREADABLE, Failure, Result, State, decode_message, encode, new_id
from gisila.names import check_name
from gisila.settlement import Settlement
from gisila.store.request import Op, pairs
from gisila.store.tasks.demand import read_demand
from gisila.store.workers import leases
from gisila.store.workers.exchange import Plan, exchange
from gisila.store.workers.ledger import Ledger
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
    ledger = Ledger()
    done = sequence = 0
    has_more = True
    while has_more or not ledger.is_empty:
        sequence += 1
        dropped = ledger.take()
        want = min(_BATCH, total - done) if ledger.is_empty and not should_stop() else 0
        claim = yield from exchange(purger, sequence, dropped, want, plan)
        on_progress(done, total)
        known = ledger.ids() if claim.lists_all else ()
        for task_id, raw in pairs(claim.batches[0][1]).items():
            if task_id not in known:
                _drop(ledger, task_id, raw, queue)
                done += not isinstance(raw, int)
        has_more = bool(claim.wake_at) and done < total
        yield from leases.renew(purger, 0, leases.Activity(), {})
    yield from leases.seize(purger, leases.Cause("", is_crash=False), only_if_expired=False)
    return done


def _drop(ledger: Ledger, task_id: str, raw: bytes | int, queue: str) -> None:
    if isinstance(raw, int):  # left out of a long list after a lost reply
        ledger.add(Settlement(task_id, queue, returns=True))
        return
    try:
        message = decode_message(raw)
    except UNREADABLE:
        ledger.add(Settlement(task_id, queue))
        return
    if message.then or message.branch or message.dedupe or message.schedule or message.task == JOIN_TASK:
        message.id = task_id
        claimed = outcomes.Claimed(message, raw, queue)
        ledger.add(outcomes.unsuccessful(claimed, State.REVOKED, _PURGED, _RESULT_TTL, _RESULT_TTL))
    else:  # it needs only its result stored, which the way of plain successes does in bulk
        ledger.add_success(queue, task_id, _RESULT_TTL, encode(Result(State.REVOKED, message.task, error=_PURGED)))
