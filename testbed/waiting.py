"""Waits for a condition instead of sleeping, so that tests pass on slow machines and are quick on fast ones."""

import asyncio
import inspect
import time


async def eventually(condition, timeout=20, interval=0.02):
    """The first true value of `condition`, which may be async."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        await asyncio.sleep(interval)


def eventually_sync(condition, timeout=20, interval=0.02):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout} s"
        time.sleep(interval)
    return value
