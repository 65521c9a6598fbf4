"""Finds the handler or `on_finished` hook that is sending a task, if there is one. That is the task's parent.

A parent's calls are part of work that was already accepted, so they wait for room when Redis is full.
"""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Protocol, cast

from gisila.errors import StoreFull
from gisila.logs import running_task


class Parent(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def depth(self) -> int: ...
    @property
    def is_abandoned(self) -> bool: ...
    def note_no_room(self, error: StoreFull) -> None: ...


running_hook: ContextVar[Parent | None] = ContextVar("gisila_running_hook", default=None)
# A thread that a handler starts has no context. In a process that only runs tasks, this says whose it is.
find_parent: Callable[[], Parent | None] | None = None


def current_parent() -> Parent | None:
    return cast("Parent | None", running_task.get()) or running_hook.get() or (find_parent and find_parent()) or None


def tell_parents(parents: Iterable[Parent | None], error: StoreFull) -> bool:
    """Tells the parents that their calls wait for room. Returns whether any of them is still running."""
    alive = {parent for parent in parents if parent and not parent.is_abandoned}
    for parent in alive:
        parent.note_no_room(error)
    return bool(alive)
