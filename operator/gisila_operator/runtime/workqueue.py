"""Runs reconcilers: never twice at once for one key, and with no key waiting for another."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from gisila_operator.kinds import Ref
from gisila_operator.runtime.client import UNREACHABLE, ApiError
from gisila_operator.runtime.lease import NotLeading
from gisila_operator.runtime.logs import object_logger
from gisila_operator.runtime.metrics import RECONCILE_SECONDS, RECONCILES

log = logging.getLogger(__name__)

FIRST_RETRY = 0.1
LONGEST_RETRY = 30.0

Reconciler = Callable[[Ref], Awaitable[float | None]]  # returns in how many seconds to run again, if at all


class WorkQueue:
    def __init__(self, name: str, reconcile: Reconciler) -> None:
        self.name = name
        self._reconcile = reconcile
        self._seconds = RECONCILE_SECONDS.labels(name)
        self._successes, self._errors = RECONCILES.labels(name, "success"), RECONCILES.labels(name, "error")
        self._running: dict[Ref, asyncio.Task[None]] = {}
        self._wanted: set[Ref] = set()
        self._timers: dict[Ref, asyncio.TimerHandle] = {}
        self._retry_delays: dict[Ref, float] = {}
        self._is_closed = False

    def add(self, ref: Ref) -> None:
        """Any number of calls during one run cause one more run."""
        if self._is_closed:
            return
        self._wanted.add(ref)
        if timer := self._timers.pop(ref, None):
            timer.cancel()
        if ref not in self._running:
            self._running[ref] = asyncio.create_task(self._work(ref))

    async def close(self) -> None:
        self._is_closed = True
        for timer in self._timers.values():
            timer.cancel()
        for task in self._running.values():
            task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

    async def _work(self, ref: Ref) -> None:
        delay = None
        while ref in self._wanted and not self._is_closed:
            self._wanted.remove(ref)
            delay = await self._run(ref)
        del self._running[ref]
        if delay is not None:
            self._timers[ref] = asyncio.get_running_loop().call_later(delay, self.add, ref)

    async def _run(self, ref: Ref) -> float | None:
        try:
            with self._seconds.time():
                delay = await self._reconcile(ref)
        except (ApiError, NotLeading, *UNREACHABLE) as error:
            object_logger(log, ref).warning("The %s reconciler could not finish, will try again: %r", self.name, error)
        except Exception:
            object_logger(log, ref).exception("The %s reconciler failed, will try again", self.name)
        else:
            self._successes.inc()
            self._retry_delays.pop(ref, None)
            return delay
        self._errors.inc()
        delay = self._retry_delays.get(ref, FIRST_RETRY)
        self._retry_delays[ref] = min(delay * 2, LONGEST_RETRY)
        return delay
