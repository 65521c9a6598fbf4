"""Stored orders, which a worker obeys even if it starts later."""

from typing import Literal

from gisila.names import check_name
from gisila.store.request import Op, Script

_REVOKE_BATCH = 50  # each id is looked for among all workers
_PAUSE = Script("tasks/pause")
_REVOKE = Script("tasks/revoke")


def set_paused(kind: Literal["queue", "task"], name: str, paused: bool) -> Op[bool]:
    """Gives whether that changed anything."""
    return bool((yield _PAUSE(kind, check_name(name, kind), int(paused))))


def revoke(*task_ids: str) -> Op[bool]:
    """Gives False if all of them are known to have finished."""
    unfinished = 0
    for first in range(0, len(task_ids), _REVOKE_BATCH):
        unfinished += yield _REVOKE(*task_ids[first : first + _REVOKE_BATCH])
    return unfinished > 0
