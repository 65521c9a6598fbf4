"""bullmq at concurrency 16 on uvloop. It has no worker command, so this module is one."""

import asyncio
import sys
import time
import traceback
from collections.abc import Sequence
from typing import Any

import uvloop
from bullmq import FlowProducer, Job, Queue, QueueEvents, Worker
from redis import Redis

from benchmarks import handlers
from benchmarks.handlers import CASE
from benchmarks.systems.base import PEER_URL, Absent, System, arguments, total_size

_OPTIONS: Any = {"removeOnComplete": not CASE.results}  # a finished job holds its result
_CONNECTION: Any = {"connection": PEER_URL}
_BULK = 1000
_handler = handlers.for_event_loop()


async def _process(job: Job, token: str) -> Any:
    if job.name == "total":
        return handlers.total(list((await job.getChildrenValues()).values()))
    return await _handler(*job.data)


async def _work() -> None:
    worker = Worker("bench", _process, {**_CONNECTION, "concurrency": CASE.concurrency or 16, "autorun": False})
    worker.on("error", lambda error, *_: traceback.print_exception(error))
    await worker.run()


def _job(number: int, name: str = "work", **options: Any) -> dict[str, Any]:
    return {"name": name, "queueName": "bench", "data": arguments(number), "opts": _OPTIONS | options}


class Adapter(System):
    def worker_command(self) -> list[str]:
        if CASE.handler == "sync":
            raise Absent
        return [sys.executable, "-m", __name__]

    def unacknowledged(self, redis: Redis) -> int:
        lists, sets = ["bull:bench:wait", "bull:bench:active"], ["bull:bench:delayed", "bull:bench:waiting-children"]
        return total_size(redis, LLEN=lists, ZCARD=sets)

    async def open(self) -> None:
        self._queue = Queue("bench", _CONNECTION)
        self._flows = FlowProducer(_CONNECTION)
        self._results: dict[str, asyncio.Future[object]] = {}
        if CASE.work == "latency.to_result":
            self._events = QueueEvents("bench", {**_CONNECTION, "lastEventId": "0"})
            self._events.on("completed", lambda event, _: self._future(event["jobId"]).set_result(event["returnvalue"]))

    def _future(self, job_id: str) -> asyncio.Future[object]:
        return self._results.setdefault(job_id, asyncio.get_running_loop().create_future())

    async def result(self, handle: Any) -> object:
        if CASE.work == "latency.to_result":
            return await self._future(handle.id)
        job = await self._queue.getJob(handle.id)
        return job and job.returnvalue

    async def send_async(self, number: int) -> Any:
        return await self._queue.add("work", arguments(number), _OPTIONS)

    async def send_bulk(self, numbers: range, due: float = 0) -> Sequence[Any]:
        jobs = []
        for first in range(0, len(numbers), _BULK):
            now = int(time.time() * 1000)
            timing = {"timestamp": now, "delay": max(1, int(due * 1000) - now)} if due else {}
            jobs += await self._queue.addBulk(
                [_job(number, "work", **timing) for number in numbers[first : first + _BULK]]
            )
        return jobs

    async def send_delayed(self, numbers: range, due: float) -> None:
        await self.send_bulk(numbers, due)

    async def send_chain(self, numbers: range) -> None:
        """A child runs before its parent. Steps are given their numbers, which spares them fetching a result."""
        flow = _job(numbers[0])
        for number in numbers[1:]:
            flow = {**_job(number), "children": [flow]}
        await self._flows.add(flow)

    async def send_chord(self, numbers: range) -> None:
        await self._flows.add({**_job(len(numbers), "total"), "children": [_job(number) for number in numbers]})


if __name__ == "__main__":
    uvloop.run(_work())
