"""The worker's one round trip: finish a batch and claim the next."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Raw, Struct

from gisila.message import Event, encode
from gisila.settlement import Settlement
from gisila.store.request import Argument, Op, Script, ring
from gisila.store.tasks.large import redeem_tickets

MAX_EXCHANGE = 1000  # messages finished, and messages claimed
_EXCHANGE = Script("workers/exchange")


class Gate(Struct, omit_defaults=True):
    """A rate limit: the starts that this worker has left, or a window that all workers share."""

    permits: int | None = None
    count: int | None = None
    per: int | None = None


class Plan(Struct, omit_defaults=True):
    queues: Sequence[str]
    round_robin: bool = False
    gates: dict[str, Gate] = {}
    events: bool = False
    everything: bool = False  # also what is delayed, held or paused


class Success(NamedTuple):
    """Tasks that succeeded with nothing to follow. `records` is empty when `ttl` is zero."""

    queue: str
    ttl: int
    ids: list[str]
    records: list[bytes]


class Finished(NamedTuple):
    successes: Sequence[Success] = ()
    settlements: Sequence[Settlement | Raw] = ()
    events: Sequence[Event] = ()


class Claim(NamedTuple):
    now: int
    wake_at: int  # when there will be more; zero if nothing says so
    retired: bool
    lists_all: bool  # after a lost reply: every message that the worker holds, including those it knows
    throttled: list[bytes]  # tasks with a backlog behind this worker's own limits
    revoked: list[bytes]
    batches: list[tuple[str, list[bytes]]]  # a queue, and its id, message, id, message...; a long list of all has 0s


def exchange(
    worker: str,
    sequence: int,
    finished: Finished,
    want: int,
    plan: Plan,
    wait: float = 0,
    wait_for: Sequence[str] = (),
) -> Op[Claim]:
    """Repeat the very same call until it is answered; then, and only then, raise `sequence` by one.

    With `wait`, Redis first blocks until one of the queues in `wait_for` has work or `interrupt` is run.
    """
    arguments: list[Argument] = [
        worker,
        sequence,
        want,
        encode(plan),
        encode(finished.settlements) if finished.settlements else "",
        b"\n".join(map(encode, finished.events)),
    ]
    for queue, ttl, ids, records in finished.successes:
        arguments += (queue, ttl, len(ids), *ids, *records)
    bells = [f"worker:{worker}", *[f"queue:{queue}" for queue in wait_for]] if wait else ()
    reply = yield _EXCHANGE(*arguments, bells=bells, wait=wait)
    has_tickets, batches = reply[6], list(zip(plan.queues, reply[7:], strict=True))
    if has_tickets:
        for queue, batch in batches:
            yield from redeem_tickets(queue, batch)
    return Claim._make([*reply[:6], batches])


def interrupt(worker: str) -> Op[None]:
    return ring(f"worker:{worker}")
