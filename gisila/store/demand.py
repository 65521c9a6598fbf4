"""How much work each queue has. This needs no live worker."""

import re
from collections.abc import Sequence

from msgspec import Struct

from gisila.store.request import Op, Script, pairs

_DEMAND = Script("demand")
_STAMP = re.compile(rb'"(?:at|due)":([0-9]+)\}\Z')


class Counters(Struct):
    """Totals since the namespace began, as workers report them about once a second."""

    runs: int = 0  # handler calls that ended, in any way
    failed: int = 0
    retried: int = 0
    run_microseconds: int = 0
    wait_milliseconds: int = 0


class QueueDemand(Struct):
    name: str
    ready: int  # can start now, including delayed messages that are due
    soon: int  # due within the horizon
    delayed: int  # not due yet, including `soon`
    next_due: int | None
    running: int
    orphaned: int  # claimed under a lease that ran out
    held: dict[str, int]  # task -> messages behind its rate limit or pause
    oldest_wait: int
    is_paused: bool
    counters: Counters


class Demand(Struct):
    now: int
    queues: dict[str, QueueDemand]
    paused_queues: list[str]
    paused_tasks: list[str]


def read_demand(queues: Sequence[str] = (), horizon: int = 0) -> Op[Demand]:
    """For the named queues, or for all."""
    now, pauses, *rows = yield _DEMAND(horizon, *queues)
    paused: dict[str, list[str]] = {"queue": [], "task": []}
    for pause in sorted(pauses):
        kind, _, name = pause.decode().partition(":")
        paused[kind].append(name)
    demand = Demand(now, {}, paused["queue"], paused["task"])
    for name, ready, due, soon, delayed, earliest, running, orphaned, oldest, counters, held in sorted(rows):
        next_due = int(float(earliest)) if earliest else None
        stamp = _STAMP.search(oldest)
        waiting_since = min(int(stamp[1]) if stamp else now, next_due or now)
        totals = pairs(counters)
        demand.queues[name.decode()] = QueueDemand(
            name=name.decode(),
            ready=ready + due,
            soon=soon,
            delayed=delayed - due,
            next_due=next_due,
            running=running,
            orphaned=orphaned,
            held={task: int(count) for task, count in pairs(held).items() if count},
            oldest_wait=max(0, now - waiting_since),
            is_paused=name.decode() in demand.paused_queues,
            counters=Counters(*(int(totals.get(field, 0)) for field in Counters.__struct_fields__)),
        )
    return demand
