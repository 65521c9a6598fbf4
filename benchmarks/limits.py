"""How time, memory and the longest script grow with the backlog: `python -m benchmarks.limits`."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Coroutine
from typing import Any

from gisila import GisilaQueue
from gisila.store.tasks.demand import read_demand
from testbed.redis_server import RedisServer
from testbed.redis_setups import client_of

CHUNK = 10_000
DAY = 86400
CASES = [
    *((kind, count, 0) for kind in ("ready", "delayed") for count in (100_000, 1_000_000)),
    ("ready", 200, 4_000_000),
]


async def measure(server: RedisServer, client: Any, kind: str, count: int, size: int) -> None:
    app, ran, done = GisilaQueue.redis(server.url, results=False), 0, asyncio.Event()

    @app.task("limits.count")
    async def tally(number: int, padding: str = "") -> None:
        nonlocal ran
        ran += 1
        if ran == count:
            done.set()

    memory, started = client.info()["used_memory"], time.perf_counter()
    for first in range(0, count, CHUNK):
        calls = [(number, "x" * size) if size else (number,) for number in range(first, min(first + CHUNK, count))]
        await tally.delay_many(calls, countdown=DAY if kind == "delayed" else None)
    enqueue = time.perf_counter() - started
    slow = client.slowlog_get(1_000_000)
    client.slowlog_reset()  # it takes memory too
    memory = client.info()["used_memory"] - memory

    app.store.clock = lambda: int((time.time() + 2 * DAY) * 1000)  # all fall due at once
    assert (await app.store.run(read_demand())).queues["default"].ready == count
    worker, started = app.worker(concurrency=100), time.perf_counter()
    working = asyncio.create_task(worker.run())
    await asyncio.wait_for(done.wait(), 120)
    drain = time.perf_counter() - started
    await worker.stop()
    await working
    await app.close()

    longest = max(entry["duration"] for entry in slow + client.slowlog_get(1_000_000)) / 1000
    label = f"{count:,} {kind}" + (f", {size // 10**6} MB each" if size else "")
    print(f"| {label} | {enqueue:.1f} s | {drain:.1f} s | {memory / 1e6:,.0f} MB | {longest:.0f} ms |", flush=True)


async def measure_results(server: RedisServer, client: Any, count: int = 200_000) -> None:
    app = GisilaQueue.redis(server.url, "default.shop")

    @app.task("emails.send")
    async def send() -> None: ...

    client.config_set("slowlog-max-len", 0)
    for _ in range(2):  # the first round also pays for Redis's scripts and buffers
        memory = client.info()["used_memory"]
        await send.delay_many([()] * count)
        await app.worker(concurrency=100).work(with_hooks=False, until_idle=True)
    await app.close()
    print(f"A result of None takes {(client.info()['used_memory'] - memory) / count:.0f} bytes.")


def run(measurement: Callable[..., Coroutine[Any, Any, None]], *arguments: object) -> None:
    options = ("--slowlog-log-slower-than", "500", "--slowlog-max-len", "1000000")
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder, *options) as server, client_of(server) as client:
        asyncio.run(measurement(server, client, *arguments))


if __name__ == "__main__":
    print("| Tasks | Enqueue | Drain | Redis memory | Longest script |\n|---|---|---|---|---|")
    for case in CASES:
        run(measure, *case)
    run(measure_results)
