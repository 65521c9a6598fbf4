"""Tasks for the tests that need real worker processes."""

import asyncio
import os
import signal
import subprocess
import time
from datetime import date
from pathlib import Path

from gisila import GisilaQueue

app = GisilaQueue.from_env()
started_in = []
wrapped_in = []


@app.on_startup
async def note_start():
    started_in.append(os.getpid())


@app.on_shutdown
def note_end():
    Path(f"shut-down-{os.getpid()}").touch()


@app.around_task
def note_run(ctx):
    wrapped_in[:] = [os.getpid()]
    yield


@app.task("good")
async def good(ctx):
    if ctx.deliveries < 3 and not Path("cured").exists():
        await asyncio.sleep(60)  # still running when its neighbour kills the process
    return ctx.deliveries


@app.task("poison")
async def poison():
    await asyncio.sleep(0.2)
    if not Path("cured").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    return "cured"


@app.task("sleepy")
def sleepy(ctx):
    Path(f"started-{ctx.deliveries}").touch()
    time.sleep(60 if ctx.deliveries == 1 else 0)
    return ctx.deliveries


@app.task("child.pids", process=True)
def pids(day: date) -> tuple[list[int], date]:
    return [os.getpid(), *started_in, *wrapped_in], day


@app.task("child.async", process=True)
async def in_async_child(ctx):
    app.send("forgotten", queue="elsewhere").close()
    return ctx.id


@app.task("child.spin", process=True, time_limit=1)
def spin():
    Path("spinning").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
    return 10**10**10  # one call that holds the GIL


@app.task("child.wait", process=True)
def wait(ctx, flag: str):
    Path("waiting").write_text(str(os.getpid()))
    while not getattr(ctx, flag):
        time.sleep(0.01)
    return flag


@app.task("child.flaky", process=True, max_retries=1)
def flaky(ctx):
    if not ctx.retries:
        ctx.retry(0)
    raise ValueError(f"attempt {ctx.retries + 1}")


@app.task("child.crash", process=True)
def crash(ctx):
    Path(f"crash-{ctx.deliveries}").touch()
    os.kill(os.getpid(), signal.SIGKILL)
