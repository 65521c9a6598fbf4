"""The two kinds of code that send a call to an inline harness. The harness's worker hands users' code back to them."""

import asyncio
import contextvars
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from gisila.tasks.bridge import InlineBridge, settle
from gisila.worker.handler import Wait, await_it

T = TypeVar("T")
Job = Callable[[Wait], T]  # it blocks, and resolves what is awaitable with the function that it gets
_depth = contextvars.ContextVar("gisila_inline_depth", default=0)


class Caller(ABC):
    def __init__(self, bridge: InlineBridge) -> None:
        self.error: BaseException | None = None  # of the first of its tasks that failed for good
        self.depth = _depth.get()  # how many calls are under way around this one
        self.context = contextvars.copy_context()
        self._bridge = bridge

    async def run(self, job: Job[T], *, is_async: bool) -> T:
        """Has the caller run a job. The worker's loop awaits this."""
        done = Future[T]()

        def one_deeper(wait: Wait) -> T:
            _depth.set(self.depth + 1)
            return job(wait)

        self._start(lambda wait: settle(done, partial(contextvars.copy_context().run, one_deeper, wait)), is_async)
        return await asyncio.wrap_future(done)

    def raise_error(self) -> None:
        if self.error is not None:
            raise self.error

    @abstractmethod
    def _start(self, job: Job[None], is_async: bool) -> None: ...


class BlockingCaller(Caller):
    def __init__(self, bridge: InlineBridge) -> None:
        super().__init__(bridge)
        self._jobs: SimpleQueue[tuple[Job[None], bool] | None] = SimpleQueue()

    def serve(self, work: Future[T]) -> T:
        """Runs the worker's jobs until it has finished."""
        work.add_done_callback(lambda _: self._jobs.put(None))
        try:
            while taken := self._jobs.get():
                job, is_async = partial(taken[0], self._wait), taken[1]
                job() if is_async else self._bridge.wait_for_plain(job)
        finally:
            work.cancel()
        self.raise_error()
        return work.result()

    def _wait(self, awaitable: Awaitable[Any]) -> Any:
        return self._bridge.wait(await_it(awaitable))

    def _start(self, job: Job[None], is_async: bool) -> None:
        self._jobs.put((job, is_async))


class AsyncCaller(Caller):
    def __init__(self, bridge: InlineBridge) -> None:
        super().__init__(bridge)
        self._loop = asyncio.get_running_loop()

    async def serve(self, work: Future[T]) -> T:
        """Waits until the worker has finished. Meanwhile this loop runs its jobs."""
        result = await asyncio.wrap_future(work)
        self.raise_error()
        return result

    def _wait(self, awaitable: Awaitable[Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(await_it(awaitable), self._loop).result()

    def _start(self, job: Job[None], is_async: bool) -> None:
        context = self.context.copy()
        if is_async:  # the thread only waits for the coroutine, which runs in the caller's loop
            threading.Thread(target=context.run, args=(job, self._wait), daemon=True).start()
        else:
            plain = self._bridge.call_blocking(partial(job, lambda each: self._bridge.wait(await_it(each))))
            context.run(asyncio.run_coroutine_threadsafe, plain, self._loop)
