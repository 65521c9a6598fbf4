"""Times each operating command and each page of Rose on a very large namespace.

    make bench-interfaces ARGS="--tasks 1000000 --schedules 10000 --dead 10000"

A command is timed from the start of its process to its exit, and a page from request to last byte. CPU is that of
every process involved, Redis included, and changes little when the machine is busy.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import psutil
from redis import Redis

from gisila import BeatEntry, GisilaQueue, Schedule
from gisila.schedules.entry import MirroredEntry
from gisila.store.schedules.mirror import mirror_schedules
from gisila.store.schedules.schedules import read_clock
from gisila.store.tasks.dead import read_index
from gisila.store.tasks.demand import read_demand
from testbed.command import GISILA, clean_environment
from testbed.redis_server import RedisServer, free_port, is_listening
from testbed.waiting import eventually_sync

NAMESPACE = "large"
REPEATS = 5
app = GisilaQueue.from_env()


@app.task("orders.charge")
async def charge(order: int, fails: bool = False) -> int:
    if fails:
        raise ConnectionError(f"the gateway refused order {order}")
    return order


@contextmanager
def started(*arguments: str) -> Iterator[None]:
    with subprocess.Popen([*GISILA, *arguments], stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def fill(redis: Redis, tasks: int, schedules: int, dead: int) -> None:
    charge.delay_many_sync([(order, order < dead) for order in range(dead + 100)])
    with started("worker", "benchmarks.interfaces:app"):
        eventually_sync(lambda: app.store.run_sync(read_demand()).queues["default"].counters.runs > dead + 99, 300)
    for first in range(0, tasks, 50_000):
        charge.delay_many_sync([(order,) for order in range(first, min(first + 50_000, tasks))], queue="backlog")
    charge.delay_many_sync([(order,) for order in range(tasks // 10)], queue="backlog", countdown=86400)

    created = datetime.now(UTC)
    entries = [
        BeatEntry(f"job-{n:05}", "orders.charge", Schedule.cron(f"{n % 60} {n % 24} * * *", "Europe/Berlin"), [n])
        for n in range(schedules)
    ]
    app.store.run_sync(mirror_schedules([MirroredEntry(entry, entry.name, 1, created) for entry in entries]))
    # The full history that twenty days would leave, with every tenth schedule failing.
    now = app.store.run_sync(read_clock()).now
    with redis.pipeline(transaction=False) as pipeline:
        for number, entry in enumerate(entries):
            outcome = {"state": "success"} if number % 10 else {"state": "failure", "error": "ValueError: no stock"}
            slots = [now - day * 86400_000 for day in range(20)]
            runs = [{"slot": slot, "at": slot, "task_id": "0" * 32, **outcome} for slot in slots]
            lines = [json.dumps(run, separators=(",", ":")) + "\n" for run in runs]
            pipeline.hset(f"{{{NAMESPACE}}}:beat:outcomes", f"resource/{entry.name}", lines[0].strip())
            pipeline.hset(f"{{{NAMESPACE}}}:beat:history", f"resource/{entry.name}", "".join(lines))
        pipeline.execute()


def cpu_seconds() -> float:
    ended = os.times()
    return (
        ended.children_user
        + ended.children_system
        + sum(sum(each.cpu_times()[:2]) for each in psutil.Process().children())
    )


def measure(redis: Redis, label: str, work: Callable[[], object], repeats: int = REPEATS) -> None:
    redis.slowlog_reset()
    times, cpu_before = [], cpu_seconds()
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1000)
    cpu = (cpu_seconds() - cpu_before) * 1000 / repeats
    longest = max((entry["duration"] for entry in redis.slowlog_get(1000)), default=0) / 1000
    print(f"| {label} | {statistics.median(times):,.0f} | {max(times):,.0f} | {cpu:,.0f} | {longest:.1f} |", flush=True)


def time_commands(redis: Redis, lines: list[str], letter: str, repeats: int = REPEATS) -> None:
    for line in lines:
        command = [*GISILA, *line.replace("ID", letter).split()]
        measure(redis, f"`gisila {line}`", partial(subprocess.run, command, check=True, capture_output=True), repeats)


def time_pages(redis: Redis, letter: str) -> None:
    def fetch(path: str, port: int) -> None:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/{path.replace('ID', letter)}") as response:
            response.read()

    rose, beat = free_port(), free_port()
    pages = ["", "?range=24h", "queue?name=backlog", "workers", "schedules", "schedules?q=99&window=7d"]
    pages += ["schedules?only=failing", "schedule?id=job-00000", "tasks", "recent", "task?id=ID", "dead", "fire"]
    with started("rose", "--port", str(rose)), started("beat", "--http-port", str(beat)):
        eventually_sync(lambda: is_listening(rose) and is_listening(beat), 60)
        time_commands(redis, ["trigger job-00001 --wait 30s"], letter)
        for path in pages:
            measure(redis, f"Rose `/{path}`", partial(fetch, path, rose))
        measure(redis, "a beat's `/metrics`", lambda: fetch("metrics", beat))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", type=int, default=1_000_000, help="ready, with a tenth as many delayed")
    parser.add_argument("--schedules", type=int, default=10_000)
    parser.add_argument("--dead", type=int, default=100_000)
    sizes = parser.parse_args()
    slow_log = ("--slowlog-log-slower-than", "100", "--slowlog-max-len", "1000")
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder), *slow_log) as server:
        environment = clean_environment(GISILA_REDIS_URL=server.url, GISILA_NAMESPACE=NAMESPACE)
        os.environ.clear()
        os.environ.update(environment)
        redis = Redis.from_url(server.url)
        fill(redis, sizes.tasks, sizes.schedules, sizes.dead)
        [letter] = app.store.run_sync(read_index(0, 1)).ids

        print("| | Median, ms | Slowest, ms | CPU, ms | Longest call in Redis, ms |\n|---|--:|--:|--:|--:|")
        lines = ["--help", "status", "status --json", "send orders.charge 1", "inspect ID", "revoke ID --yes", "dead"]
        lines += [
            "schedules",
            "schedules --json",
            "schedules job-00000",
            "pause --queue backlog",
            "resume --queue backlog",
        ]
        time_commands(redis, lines, letter)
        time_pages(redis, letter)
        time_commands(redis, ["dead replay --all --yes", "purge backlog --yes"], letter, repeats=1)
    print(f"\n{vars(sizes)}, load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


if __name__ == "__main__":
    main()
