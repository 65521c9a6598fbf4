"""Looking into a namespace without changing it, at a cost that does not grow with its backlog."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gisila.message import Failure
from gisila.store.portions import in_portions
from gisila.store.request import Op, Script, pairs
from gisila.store.schedules.state import scope_of

_LONGEST_MESSAGE = 4000
_SEARCHED_AT_EACH_END = 200
_BATCH = 500
_STAMPS = re.compile(rb'"at":([0-9]+)(?:,"due":([0-9]+))?\}\Z')
_WAITING = Script("tasks/waiting")
_FIND_READY = Script("tasks/find_ready")
_DEAD = Script("tasks/browse_dead")
_SCHEDULE_TOTALS = Script("schedules/totals")
_DUE_SCHEDULES = Script("schedules/due")
_FAILING_SCHEDULES = Script("schedules/failing")


class WaitingMessage(NamedTuple):
    text: str  # its JSON, or the start of it
    is_whole: bool
    due: int | None  # when it could, or can, start


class Waiting(NamedTuple):
    ready: list[WaitingMessage]
    delayed: list[WaitingMessage]


class DeadSummary(Struct):
    """A dead letter without its message and traceback."""

    id: str
    task: str
    queue: str
    reason: str
    error: Failure
    at: int = 0


class ScheduleTotals(NamedTuple):
    in_code: int
    resources: int
    are_resources_suspended: bool
    paused: list[str]


def next_waiting(queues: Sequence[str], ready: int, delayed: int, *, open_large: bool = True) -> Op[dict[str, Waiting]]:
    """So many from the head of each queue, or fewer if they are large. `delayed` is at least 1.

    Without `open_large`, a large message costs no more than a small one, and shows only its id and task.
    """
    waiting = {}
    for first in range(0, len(queues), _BATCH):
        batch = queues[first : first + _BATCH]
        reply = yield _WAITING(ready, delayed, _LONGEST_MESSAGE, int(open_large), *batch)
        for queue, lists in zip(batch, reply, strict=True):
            waiting[queue] = Waiting(*([_waiting_message(*parts) for parts in each] for each in lists))
    return waiting


def _waiting_message(start: bytes, length: int, end: bytes) -> WaitingMessage:
    stamps = _STAMPS.search(end)
    return WaitingMessage(start.decode(errors="replace"), len(start) == length, stamps and int(stamps[2] or stamps[1]))


def find_ready(task_id: str) -> Op[tuple[str, bytes] | None]:
    """The queue and the message, if it is near either end of a ready list."""
    reply = yield _FIND_READY(task_id, _SEARCHED_AT_EACH_END)
    return (reply[0].decode(), reply[1]) if reply else None


def dead_summaries(known: Sequence[DeadSummary] = ()) -> Op[list[DeadSummary]]:
    """Of all dead letters, newest first. Those that are `known` from an earlier call are not read again."""
    times = {task_id: int(float(at)) for task_id, at in pairs((yield _DEAD("times"))).items()}
    summaries = {each.id: each for each in known if times.get(each.id) == each.at}
    missing = [task_id for task_id in times if task_id not in summaries]
    for head in filter(None, (yield from in_portions(missing, _BATCH, _first_heads))):
        summary = msgspec.json.decode(head + b"}}", type=DeadSummary)
        summary.at = times[summary.id]
        summaries[summary.id] = summary
    return [summaries[task_id] for task_id in times if task_id in summaries]


def _first_heads(ids: Sequence[str]) -> Op[list[bytes]]:
    heads: list[bytes] = yield _DEAD("heads", *ids)
    return heads


def schedule_totals() -> Op[ScheduleTotals]:
    total, resources, is_suspended, paused = yield _SCHEDULE_TOTALS()
    return ScheduleTotals(total - resources, resources, bool(is_suspended), sorted(map(bytes.decode, paused)))


def due_schedules(until_ms: int) -> Op[list[str]]:
    """The ids of all that are due by then."""
    is_suspended, ids = yield _DUE_SCHEDULES(until_ms)
    return [each for each in map(bytes.decode, ids) if not (is_suspended and scope_of(each) == "resources")]


def failing_schedules() -> Op[list[str]]:
    """The ids of those whose last run failed."""
    cursor, ids = b"0", set[bytes]()
    while True:
        cursor, found = yield _FAILING_SCHEDULES(cursor)
        ids.update(found)
        if cursor == b"0":
            return sorted(map(bytes.decode, ids))
