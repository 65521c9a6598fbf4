"""Threads for blocking handlers.

The standard executor would not do: its threads keep a process from exiting, and it wakes the loop for every job.
"""

import _thread
import asyncio
import contextvars
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_start_real_thread = _thread.start_new_thread  # taken before an app can replace it


def why_threads_cannot_run() -> str | None:
    """A green thread runs only while the others yield to it, which an asyncio event loop never does."""
    gevent, eventlet = sys.modules.get("gevent.monkey"), sys.modules.get("eventlet.patcher")
    if hasattr(gevent, "is_module_patched") and gevent and gevent.is_module_patched("threading"):
        library, call = "gevent", "patch_all"
    elif hasattr(eventlet, "is_monkey_patched") and eventlet and eventlet.is_monkey_patched("thread"):
        library, call = "eventlet", "monkey_patch"
    else:
        return None
    return (
        f"{library} has replaced threads with greenlets, and a worker needs real threads: "
        f"do not patch in the worker, or call {call}(thread=False)"
    )


def _start_thread(target: Callable[[], None], name: str) -> None:
    if why_threads_cannot_run():  # a handler has just patched them, and the worker still has to drain
        _start_real_thread(target, ())
    else:
        threading.Thread(target=target, name=name, daemon=True).start()


async def in_own_thread(function: Callable[[], object]) -> None:
    """For the worker's own blocking calls. `asyncio.to_thread` would queue them behind those of handlers."""
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    errors: list[Exception] = []

    def call() -> None:
        try:
            function()
        except Exception as error:
            errors.append(error)
        with suppress(RuntimeError):  # the loop has ended
            loop.call_soon_threadsafe(ended.set)

    _start_thread(call, "gisila-call")
    await ended.wait()
    if errors:
        raise errors[0]


class Threads(Generic[Job, Result]):
    def __init__(self, on_end: Callable[[Job, Result], None]) -> None:
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[contextvars.Context, Callable[[Job], Result], Job] | None] = SimpleQueue()
        self._ended: deque[tuple[Job, Result]] = deque()
        self._is_collecting = False
        self._count = self._busy = 0

    def start(self, work: Callable[[Job], Result], job: Job) -> None:
        self._busy += 1
        if self._busy > self._count:
            self._count += 1
            _start_thread(self._serve, f"gisila-handler-{self._count}")
        self._jobs.put((contextvars.copy_context(), work, job))

    def close(self) -> None:
        for _ in range(self._count):
            self._jobs.put(None)

    def _serve(self) -> None:
        while queued := self._jobs.get():
            context, work, job = queued
            self._ended.append((job, context.run(work, job)))
            del queued, context, job  # an idle thread must not keep a payload alive
            if not self._is_collecting:
                self._is_collecting = True
                with suppress(RuntimeError):  # the loop has ended
                    self._loop.call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        self._is_collecting = False
        while self._ended:
            self._busy -= 1
            self._on_end(*self._ended.popleft())
