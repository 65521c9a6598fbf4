"""Users' code that runs around a worker's life and around each task."""

import inspect
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from gisila.errors import ArgumentError
from gisila.tasks.context import TaskContext

Hook = Callable[[], Any]
Around = Callable[[TaskContext], AbstractContextManager[Any]]


@dataclass
class Hooks:
    loaders: list[Hook] = field(default_factory=list)
    startup: list[Hook] = field(default_factory=list)
    shutdown: list[Hook] = field(default_factory=list)
    around: list[Around] = field(default_factory=list)
    modules: list[str] = field(default_factory=list)  # a child process imports these, in order, to get the same app

    def note_caller(self) -> None:
        """Records the module that called the function which calls this."""
        module = sys._getframe(2).f_globals.get("__name__", "__main__")
        if module not in self.modules:
            self.modules.append(module)

    def add_around(self, hook: Callable[[TaskContext], Any]) -> None:
        inner = inspect.unwrap(hook)
        if inspect.isasyncgenfunction(inner) or inspect.iscoroutinefunction(inner):
            raise ArgumentError("an around_task hook is a plain `def` that yields once, so it can run in threads too")
        self.around.append(contextmanager(hook) if inspect.isgeneratorfunction(hook) else hook)

    def load(self) -> None:
        while self.loaders:
            self.loaders.pop(0)()

    @asynccontextmanager
    async def lifetime(self) -> AsyncIterator[None]:
        """Startup hooks run in order. Shutdown hooks run in reverse, each even if another raised."""
        for hook in self.startup:
            await _call(hook)
        async with AsyncExitStack() as stack:
            for hook in self.shutdown:
                stack.push_async_callback(_call, hook)
            yield


async def _call(hook: Hook) -> None:
    if inspect.isawaitable(outcome := hook()):
        await outcome
