"""Calls a user's own lock or state store, so that a mistake in it is named and cannot hang the beat."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from typing import TypeVar, TypeVarTuple

from gisila.errors import GisilaError

PATIENCE_SECONDS = 15.0  # longer than a store's, whose error says more
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


async def call_own(method: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments) -> T:
    name = getattr(method, "__qualname__", method)
    answer = method(*arguments)
    if not inspect.isawaitable(answer):
        raise TypeError(f"{name} must be defined with async def")
    try:
        async with asyncio.timeout(PATIENCE_SECONDS) as limit:
            return await answer
    except TimeoutError:
        if limit.expired():
            raise GisilaError(f"{name} did not return within {PATIENCE_SECONDS:g} s") from None
        raise
