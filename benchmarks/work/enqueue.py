"""Sending, with no worker, until Redis has confirmed the last task."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from benchmarks.case import Figures
from benchmarks.handlers import CASE
from benchmarks.stage import Stage
from benchmarks.work.drain import rated

_COROUTINES = 100
_WARM_UP = 200


async def one_by_one_sync(stage: Stage) -> Figures:
    async def send(numbers: range) -> None:
        for number in numbers:
            stage.system.send_sync(number)

    return await _timed(stage, send)


async def one_by_one_async(stage: Stage) -> Figures:
    return await _timed(stage, lambda numbers: _in_turn(stage.system.send_async, numbers))


async def concurrent(stage: Stage) -> Figures:
    return await _timed(stage, lambda numbers: from_coroutines(stage.system.send_async, numbers))


async def bulk(stage: Stage) -> Figures:
    return await _timed(stage, stage.system.send_bulk)


async def from_coroutines(send: Callable[[int], Awaitable[object]], numbers: range) -> None:
    await asyncio.gather(*(_in_turn(send, numbers[first::_COROUTINES]) for first in range(_COROUTINES)))


async def _in_turn(send: Callable[[int], Awaitable[object]], numbers: range) -> None:
    for number in numbers:
        await send(number)


async def _timed(stage: Stage, send: Callable[[range], Awaitable[object]]) -> Figures:
    await send(range(_WARM_UP))
    cpu, began = stage.redis_cpu(), time.time()
    await send(range(CASE.count))
    figures = rated(time.time() - began) | {"redis_us": (stage.redis_cpu() - cpu) / CASE.count * 1e6}
    stage.check_queued(_WARM_UP + CASE.count)
    return figures
