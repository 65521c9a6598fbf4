"""Pausing, revoking and purging. None of them needs a worker."""

from collections.abc import Callable
from typing import Literal

from gisila.names import check_name
from gisila.protocol.message import new_id
from gisila.store.request import Op, Script
from gisila.store.tasks.demand import read_demand

_REVOKE_BATCH = 250
_PAUSE = Script("tasks/pause")
_REVOKE = Script("tasks/revoke")
_PURGE = Script("tasks/purge")


def set_paused(kind: Literal["queue", "task"], name: str, paused: bool) -> Op[bool]:
    """Gives whether that changed anything."""
    return bool((yield _PAUSE(kind, check_name(name, kind), int(paused))))


def revoke(*task_ids: str, terminate: bool = False) -> Op[bool]:
    """Gives False if none of them is unfinished."""
    unfinished = 0
    for first in range(0, len(task_ids), _REVOKE_BATCH):
        unfinished += yield _REVOKE(new_id(), int(terminate), "", "", *task_ids[first : first + _REVOKE_BATCH])
    return unfinished > 0


def revoke_unsent(task_id: str, task_name: str, body: bytes = b"") -> Op[bool]:
    """Stores the outcome of a call that will now never be sent."""
    return bool((yield _REVOKE(new_id(), 0, task_name, body, task_id)))


def purge(
    queue: str,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Op[int]:
    """Revokes as many tasks as are ready, delayed or held now. Running tasks go on. Gives how many."""
    counts = (yield from read_demand([check_name(queue, "queue")])).queues[queue]
    total, done = counts.ready + counts.delayed + sum(counts.held.values()), 0
    while done < total and not should_stop() and (count := (yield _PURGE(new_id(), queue, total - done))) >= 0:
        done += count
        on_progress(done, total)
    return done
