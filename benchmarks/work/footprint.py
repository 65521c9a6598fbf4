"""A worker's time to its first task, and its memory."""

import time

from benchmarks.case import Figures
from benchmarks.handlers import CASE, starts
from benchmarks.stage import Stage

_SOAK_ROUNDS = 100


async def start(stage: Stage) -> Figures:
    await stage.system.send(0)
    command, began = stage.system.worker_command(), time.time()
    stage.start(command)
    stage.finish(1)
    seconds = starts[0] - began
    return {"ms": seconds * 1000, "megabytes": await _memory_after_round(stage)}


async def soak(stage: Stage) -> Figures:
    stage.start_workers()
    megabytes = [await _memory_after_round(stage) for _ in range(_SOAK_ROUNDS)]
    return {"growth": max(megabytes) - megabytes[0], "megabytes": max(megabytes)}


async def _memory_after_round(stage: Stage) -> float:
    stage.reset()
    await stage.system.fill(range(CASE.count))
    stage.finish(CASE.count)
    return stage.megabytes()
