"""The real scheduler process, with a schedule for each task number."""

import asyncio
import math
import time

from benchmarks.case import Figures, check
from benchmarks.handlers import CASE, starts
from benchmarks.stage import Stage
from benchmarks.work.latency import percentiles

_PROBE_GAP_SECONDS = 0.023
_SAMPLE = 500
_START_SECONDS = 4


async def burst(stage: Stage) -> Figures:
    """From the slot that all share to the last enqueue."""
    step = 60 if CASE.cron else 1
    due = math.ceil((_seconds_to_prepare(stage) + time.time()) / step) * step
    await _start_beat(stage, [due] * CASE.count)
    stage.check_queued(0)
    end = stage.wait_until(lambda: stage.system.unacknowledged(stage.redis) >= CASE.count)
    await asyncio.sleep(0.2)
    stage.check_queued(CASE.count)  # none was sent twice
    return {"ms": (end - due) * 1000}


async def lateness(stage: Stage) -> Figures:
    """From slot to handler start for 2% of the schedules, one after another, while the others are idle."""
    lead = _seconds_to_prepare(stage)
    await stage.warm_up()
    first = time.time() + lead
    probes = [first + number * _PROBE_GAP_SECONDS for number in range(CASE.count // 51)]
    await _start_beat(stage, probes + [first + 1800] * (CASE.count - len(probes)))
    stage.finish(len(probes))
    waits = [starts[number] - slot for number, slot in enumerate(probes)]
    check(min(waits) > -0.01, "a task started before its slot")
    return percentiles(waits)


def _seconds_to_prepare(stage: Stage) -> float:
    """Enough to store the schedules, going by a sample, and then to start the scheduler."""
    stage.system.beat_command([time.time()])
    began = time.time()
    stage.system.beat_command([began] * _SAMPLE)
    storing = (time.time() - began) * CASE.count / _SAMPLE
    stage.redis.flushall()
    return 1.5 * storing + _START_SECONDS


async def _start_beat(stage: Stage, slots: list[float]) -> None:
    stage.start(stage.system.beat_command(slots))
    check(time.time() < slots[0] - _START_SECONDS / 2, "the scheduler had too little time to start")
    await asyncio.sleep(slots[0] - 0.3 - time.time())
