"""Threads for blocking handlers.

The standard executor would not do: its threads keep a process from exiting, and it wakes the loop for every job.
"""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from gisila.worker.handler import Outcome
from gisila.worker.run import Run

Work = Callable[[Run], Outcome]


class Threads:
    def __init__(self, on_end: Callable[[Run, Outcome], None]) -> None:
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._jobs: SimpleQueue[tuple[contextvars.Context, Work, Run] | None] = SimpleQueue()
        self._ended: deque[tuple[Run, Outcome]] = deque()
        self._is_collecting = False
        self._count = self._busy = 0

    def start(self, work: Work, run: Run) -> None:
        self._busy += 1
        if self._busy > self._count:
            self._count += 1
            threading.Thread(target=self._serve, name=f"gisila-handler-{self._count}", daemon=True).start()
        self._jobs.put((contextvars.copy_context(), work, run))

    def close(self) -> None:
        for _ in range(self._count):
            self._jobs.put(None)

    def _serve(self) -> None:
        while job := self._jobs.get():
            context, work, run = job
            self._ended.append((run, context.run(work, run)))
            del job, context, run  # an idle thread must not keep a payload alive
            if not self._is_collecting:
                self._is_collecting = True
                with suppress(RuntimeError):  # the loop has ended
                    self._loop.call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        self._is_collecting = False
        while self._ended:
            self._busy -= 1
            self._on_end(*self._ended.popleft())
