"""Tracks the handlers that cannot send a task because Redis is full.

While they wait, the fetcher lends their slots to other tasks, since finishing those frees memory.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from gisila.client.parents import Parent
from gisila.errors import StoreFull
from gisila.worker.run import Run

NOTED_FOR = 0.35  # a call that waits says so ten times a second
_WARN_AFTER, _WARN_EVERY = 2.0, 30.0
log = logging.getLogger("gisila.worker")


class Backpressure:
    def __init__(self, running: Mapping[str, Run], wake: Callable[[], None]) -> None:
        self._running = running
        self._wake = wake
        self._loop = asyncio.get_running_loop()
        self._noted: dict[Run, float] = {}
        self._warned_at = -_WARN_EVERY

    def note(self, run: Run, error: StoreFull) -> None:
        """Records that one of this run's calls is waiting. Any thread may call it."""
        with suppress(RuntimeError):  # the loop has ended
            self._loop.call_soon_threadsafe(self._note, run, error)

    def waiting(self) -> list[Run]:
        if not self._noted:
            return []
        since = time.monotonic() - NOTED_FOR
        self._noted = {run: at for run, at in self._noted.items() if at > since and self._running.get(run.id) is run}
        return list(self._noted)

    def find_parent(self, hooks: Iterable[Parent]) -> "_AnyOf | None":
        """A thread that a handler or a hook started has no context, so its calls count as those of all that run."""
        runs = [*self._running.values(), *hooks]
        return _AnyOf(runs) if runs else None

    def _note(self, run: Run, error: StoreFull) -> None:
        now = time.monotonic()
        run.waited_for_room += min(now - self._noted.get(run, 0), NOTED_FOR)
        self._noted[run] = now
        if run.waited_for_room > _WARN_AFTER and now - self._warned_at > _WARN_EVERY:
            self._warned_at = now
            log.warning("it waits for room to send: %s", error, extra={"task_id": run.id, "task_name": run.task})
        self._wake()


class _AnyOf:
    def __init__(self, runs: list[Parent]) -> None:
        self.id = " ".join(run.id for run in runs)
        self.depth = max(run.depth for run in runs)
        self._runs = runs

    @property
    def is_abandoned(self) -> bool:
        return all(run.is_abandoned for run in self._runs)

    def note_no_room(self, error: StoreFull) -> None:
        for run in self._runs:
            run.note_no_room(error)
