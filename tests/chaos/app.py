"""The tasks and schedules of a chaos run. Each run that is asked for has a key of its own in the ledger."""

import asyncio
import os
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from gisila import Beat, GisilaQueue, Schedule
from gisila.errors import StoreUnavailable
from gisila.schedules.entry import BeatEntry
from tests.chaos import ledger

WITNESS = "witness"  # a queue with no worker, where the judge counts messages as they were enqueued
PURGED = "purged"  # a queue with workers, which is purged now and then
EPOCH = datetime(2020, 1, 1, tzinfo=UTC)

app = GisilaQueue.from_env(results=False, timeout=5)


@contextmanager
def noted(ctx, key):
    ledger.write("start", key, ctx.deliveries)
    yield
    ledger.write("end", key)


@app.task("plain")
async def plain(ctx, number: int, seconds: float = 0) -> None:
    with noted(ctx, f"{number}/0"):
        if seconds:
            await asyncio.sleep(seconds)


@app.task("in_thread", results=True, time_limit=6 * 3600)
def in_thread(ctx, number: int, seconds: float = 0) -> int:
    with noted(ctx, f"{number}/0"):
        if seconds:
            time.sleep(seconds)
    return os.getpid()


@app.task("outlasts_two_workers", results=True)
def outlasts_two_workers(ctx) -> int:
    with noted(ctx, "long"):
        time.sleep(3600 if ctx.deliveries < 3 else 0)
    return ctx.retries


@app.task("retried", max_retries=1)
async def retried(ctx, number: int) -> None:
    with noted(ctx, f"{number}/{ctx.retries}"):
        pass
    if not ctx.retries:
        ctx.retry(countdown=0.1)


@app.task("link")
async def link(ctx, numbers: list[int]) -> list[int]:
    number, step = numbers
    with noted(ctx, f"{number}/{step}"):
        return [number, step + 1]


@app.task("fails_until_replayed")
async def fails_until_replayed(ctx, number: int) -> list[int]:
    """A replay stamps the task anew, and a redelivery does not. A symlink, which is atomic, keeps the first stamp."""
    mark, stamp = f"stamps/{number}", str(ctx.message.at)
    with suppress(FileExistsError):
        os.symlink(stamp, mark)
    is_replayed = os.readlink(mark) != stamp
    with noted(ctx, f"{number}/{int(is_replayed)}"):
        pass
    if not is_replayed:
        raise ConnectionError(f"no route to customer {number}")
    return [number, 2]


@app.task("parent")
async def parent(ctx, number: int) -> None:
    """Each delivery has a child of its own. A full Redis must not refuse it."""
    child = number + ctx.deliveries * 10**12
    with noted(ctx, f"{number}/0"), suppress(StoreUnavailable):
        ledger.write("sent", "child", child, 1, 1)
        await plain.delay(child)
        ledger.write("accepted", "child", child, 1, 1)


@app.task("slot")
async def slot(ctx, schedule: str) -> None:
    with noted(ctx, f"{schedule}@{round(ctx.scheduled_at.timestamp())}"):
        pass


def entries(scope, count):
    """`count` that run, and a fifth as many that go to the witness, each with a slot in every second."""
    names = [f"{scope}-{index}" for index in range(count)] + [
        f"{WITNESS}-{scope}-{index}" for index in range(count // 5)
    ]
    return [
        BeatEntry(
            name,
            "slot",
            Schedule.every(1),
            [name],
            queue=WITNESS if name.startswith(WITNESS) else None,
            start_at=EPOCH,
            catch_up="All",
            jitter=0.9,
        )
        for name in names
    ]


beat = Beat(app, lock_ttl=2)
for entry in entries("code", int(os.environ.get("CHAOS_SCHEDULES", 0))):
    beat.register(entry)

if os.environ.get("CHAOS_BREAK_ACK"):
    from tests.chaos.broken_ack import break_ack

    break_ack()
