"""State that belongs to one event loop, for objects that outlive loops."""

import asyncio
import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerLoop(Generic[T]):
    def __init__(self, create: Callable[[], T]) -> None:
        self._create = create
        self._values: dict[tuple[int, asyncio.AbstractEventLoop], T] = {}

    def get(self, loop: asyncio.AbstractEventLoop) -> T:
        key = (os.getpid(), loop)
        value = self._values.get(key)
        if value is None:
            for old in list(self._values):
                if old[1].is_closed():
                    self._values.pop(old, None)
            value = self._values[key] = self._create()
        return value
