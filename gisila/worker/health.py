"""Judges whether the worker is alive and ready. The thread that serves probes and the heartbeat both ask."""

import asyncio
import logging
import time
from collections.abc import Iterable

from gisila.errors import StoreError
from gisila.worker.executors.executor import Executor
from gisila.worker.hook_runner import HookRunner
from gisila.worker.run import Run

STUCK_SECONDS = 30.0
BLOCKED_SECONDS = 2.0
# A thread cannot be killed, so only a restart gets rid of one that is past its limit.
ALL_OVERDUE_SECONDS = 10.0
ANY_OVERDUE_SECONDS = 300.0
log = logging.getLogger("gisila.worker")


class Health:
    def __init__(self, executor: Executor, hooks: HookRunner, concurrency: int) -> None:
        self.ticked_at = time.monotonic()
        self.store_error: StoreError | None = None
        self._executor = executor
        self._hooks = hooks
        self._concurrency = concurrency
        self._loop = asyncio.get_running_loop()
        self._last_blamed: str | None = None

    def note_contact(self, error: StoreError | None) -> None:
        if error and not self.store_error:
            log.warning("running tasks go on, but none can be claimed or finished: %s", error)
        elif self.store_error and not error:
            log.info("Redis answers again")
        self.store_error = error

    def blocker(self) -> Run | None:
        """The run whose handler has the event loop right now."""
        current = asyncio.current_task(self._loop)
        runs = [*self._executor.running.values(), *self._executor.abandoned]
        return next((run for run in runs if current and run.coroutine is current), None)

    def warn_if_blocked(self) -> None:
        seconds = time.monotonic() - self.ticked_at
        if seconds > BLOCKED_SECONDS and (run := self.blocker()) and run.id != self._last_blamed:
            self._last_blamed = run.id
            log.warning(
                "%s has blocked the event loop for %.0f s and holds up other tasks: make it a plain `def`",
                run.task,
                seconds,
                extra={"task_id": run.id, "task_name": run.task},
            )

    def stuck(self, progress_at: float) -> str | None:
        seconds = time.monotonic() - progress_at
        if seconds > STUCK_SECONDS and not self.blocker():
            return f"the fetch loop has made no progress for {seconds:.0f} s"
        return None

    def wedged(self) -> str | None:
        runs = {run: since for run, since in self._executor.abandoned.items() if run.overdue}
        if self._are_too_many(runs.values()):
            return f"handlers of {', '.join(sorted({run.task for run in runs}))} do not stop at their time limit"
        if self._are_too_many((hooks := self._hooks.overdue).values()):
            return (
                f"on_finished hooks do not stop at their time limit: {', '.join(sorted({run.name for run in hooks}))}"
            )
        return None

    def _are_too_many(self, overdue_since: Iterable[float]) -> bool:
        seconds = [time.monotonic() - since for since in overdue_since]
        is_full = sum(each > ALL_OVERDUE_SECONDS for each in seconds) >= self._concurrency
        return is_full or max(seconds, default=0) > ANY_OVERDUE_SECONDS
