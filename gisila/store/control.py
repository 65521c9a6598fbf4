"""Stored orders, which a worker obeys even if it starts later."""

from typing import Literal

from gisila.names import check_name
from gisila.store.request import Op, Script

_PAUSE = Script("pause")
_REVOKE = Script("revoke")


def set_paused(kind: Literal["queue", "task"], name: str, paused: bool) -> Op[bool]:
    """Gives whether that changed anything."""
    return bool((yield _PAUSE(kind, check_name(name, kind), int(paused))))


def revoke(task_id: str) -> Op[bool]:
    """Gives False if the task is known to have finished."""
    return bool((yield _REVOKE(task_id)))
