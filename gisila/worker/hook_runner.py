"""Runs the `on_finished` hooks on an outcome, each within its time limit."""

import asyncio
import inspect
import logging
import time
from collections.abc import Callable
from functools import partial

from gisila.client.parents import running_hook
from gisila.errors import StoreFull
from gisila.tasks import hooks
from gisila.tasks.bridge import Bridge
from gisila.tasks.hooks import FinishedHook, Hooks, TaskOutcome, name_of
from gisila.worker.backpressure import NOTED_FOR

_CLEANUP_SECONDS = 1.0  # for an async hook that has been cancelled
log = logging.getLogger("gisila.worker")


class HookRun:
    """One call of a hook. It is the parent of the tasks that the hook sends."""

    id = ""
    depth = 0

    def __init__(self, hook: FinishedHook, outcome: TaskOutcome, on_no_room: Callable[[StoreFull], None]) -> None:
        self.name = name_of(hook)
        self.is_abandoned = False  # the lease has ended, so another worker will run the hook again
        self._hook = hook
        self._outcome = outcome
        self._about = {"task_id": outcome.id, "task_name": outcome.task}
        self._on_no_room = on_no_room
        self._deadline = time.monotonic() + hooks.FINISHED_HOOK_SECONDS
        self._noted_at = 0.0
        self._is_overdue = False
        self._limit: asyncio.Timeout | None = None

    def note_no_room(self, error: StoreFull) -> None:
        """Any thread may call it. The wait does not count against the time limit."""
        now = time.monotonic()
        self._deadline += min(now - self._noted_at, NOTED_FOR)
        self._noted_at = now
        self._on_no_room(error)

    async def call(self, bridge: Bridge) -> None:
        """Logs what the hook raises."""
        running_hook.set(self)
        task, call = asyncio.current_task(), partial(self._hook, self._outcome)
        try:
            returned = call() if inspect.iscoroutinefunction(self._hook) else await bridge.call_blocking(call)
            if inspect.isawaitable(returned):
                async with asyncio.timeout(0 if self._is_overdue else None) as self._limit:
                    await bridge.await_finished_hook(returned)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException:
            if task and task.cancelling():
                raise
            log.exception("the on_finished hook %s raised", self.name, extra=self._about)

    async def watch(self, calling: asyncio.Task[None]) -> None:
        """Returns when the hook has ended or is past its time limit."""
        while not calling.done() and (left := self._deadline - time.monotonic()) > 0:
            await asyncio.wait([calling], timeout=left)
        if calling.done():
            return
        self._is_overdue = True
        log.error("the on_finished hook %s has run for %g s", self.name, hooks.FINISHED_HOOK_SECONDS, extra=self._about)
        if self._limit:  # a thread cannot be stopped
            self._limit.reschedule(0)
            await asyncio.wait([calling], timeout=_CLEANUP_SECONDS)


class HookRunner:
    def __init__(self, app_hooks: Hooks, on_no_room: Callable[[StoreFull], None]) -> None:
        self.overdue: dict[HookRun, float] = {}  # hooks that go on past their time limit, and since when
        self._hooks = app_hooks
        self._on_no_room = on_no_room
        self._calls: dict[HookRun, asyncio.Task[None]] = {}

    @property
    def running(self) -> list[HookRun]:
        """Any thread may ask."""
        return list(self._calls.copy())

    async def notify(self, outcome: TaskOutcome) -> None:
        for hook in self._hooks.finished:
            run = HookRun(hook, outcome, self._on_no_room)
            calling = self._calls[run] = asyncio.create_task(run.call(self._hooks.bridge))
            calling.add_done_callback(partial(self._forget, run))
            try:
                await run.watch(calling)
            except asyncio.CancelledError:
                run.is_abandoned = True
                calling.cancel()
                await asyncio.wait([calling], timeout=_CLEANUP_SECONDS)
                raise
            if not calling.done():
                self.overdue[run] = time.monotonic()

    def _forget(self, run: HookRun, _: object) -> None:
        del self._calls[run]
        self.overdue.pop(run, None)
