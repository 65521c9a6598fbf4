"""Tasks that write each run into a Redis of the test's own, the ledger, so that the judge is not the product."""

import asyncio
import json
import os
import time

import redis.asyncio

from gisila import GisilaQueue, TaskContext

app = GisilaQueue.from_env()
ledger = redis.asyncio.Redis(host="plain")


async def note(ctx, event, label):
    slot = ctx.scheduled_at and ctx.scheduled_at.timestamp()
    entry = {"event": event, "label": label, "slot": slot, "pod": os.environ["GISILA_POD"], "at": time.time()}
    await ledger.rpush("ledger", json.dumps(entry))


@app.task("probe.mark")
async def mark(ctx: TaskContext, label):
    await note(ctx, "ran", label)


@app.task("probe.hold")
async def hold(ctx: TaskContext, label):
    """Runs until the test releases it."""
    await note(ctx, "started", label)
    while not await ledger.exists(f"released:{label}"):
        await asyncio.sleep(0.05)
    await note(ctx, "finished", label)


@app.task("probe.fail")
async def fail(ctx: TaskContext, label):
    """Fails until the test releases `failures`."""
    if not await ledger.exists("released:failures"):
        raise RuntimeError("not mended yet")
    await note(ctx, "ran", label)


@app.task("probe.text")
async def text(size):
    """Random, since Redis would compress anything else when it rewrites its file."""
    return os.urandom(size // 2).hex()
