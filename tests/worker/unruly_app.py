"""Handlers that fork, exit or hold memory, for the tests that need real worker processes."""

import asyncio
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from gisila import GisilaQueue
from gisila.worker.executors import process

app = GisilaQueue.from_env()
process.IDLE_SECONDS = float(os.environ.get("IDLE_SECONDS", "60"))
fork = multiprocessing.get_context("fork")
hoard = []


def everywhere(function):
    """Registers a handler as NAME.thread, NAME.loop and NAME.child."""

    async def in_loop(*args):
        return function(*args)

    app.task(f"{function.__name__}.thread", function)
    app.task(f"{function.__name__}.loop", in_loop)
    app.task(f"{function.__name__}.child", function, process=True)
    return function


@app.on_shutdown
def note_end():
    Path(f"shut-down-{os.getpid()}").touch()


@app.around_task
def do_nothing(ctx):
    yield


@everywhere
def pool():
    for _ in range(4):
        with fork.Pool(2) as workers:
            workers.map_async(time.sleep, [60])  # leaving the block must terminate it
            total = sum(workers.map(abs, [-1, -2]))
    return total


@everywhere
def terminate_at_once():
    sleepers = [fork.Process(target=time.sleep, args=[20]) for _ in range(5)]
    for sleeper in sleepers:
        sleeper.start()
        sleeper.terminate()
    return [sleeper.join(2) or sleeper.exitcode for sleeper in sleepers]


@everywhere
def bare_fork(how):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if how == "exit":
        sys.exit(7)
    if how == "raise":
        raise ValueError("in the fork")
    return "from the fork"


@everywhere
def start_method():
    return multiprocessing.get_start_method()


@app.task("crash_beside_a_fork", process=True, redeliver=False)
def crash_beside_a_fork():
    fork.Process(target=time.sleep, args=[60]).start()
    os.kill(os.getpid(), signal.SIGKILL)


async def leave(error):
    await asyncio.sleep(0)
    raise error


async def exits(how):
    if how == "gather":
        await asyncio.gather(leave(SystemExit(2)), asyncio.sleep(0.01))
    elif how == "group":
        async with asyncio.TaskGroup() as group:
            group.create_task(leave(SystemExit(2)))
    elif how == "interrupt":
        await asyncio.create_task(leave(KeyboardInterrupt()))
    elif how == "close":
        raise GeneratorExit
    elif how == "stop":
        asyncio.get_running_loop().stop()
        await asyncio.sleep(0.01)
        raise LookupError


app.task("exits.loop", exits)
app.task("exits.wrapped", lambda how: exits(how))
app.task("exits.child", exits, process=True)


@app.task("bystander")
async def bystander(ctx):
    while not Path("done").exists():
        await asyncio.sleep(0.02)
    return ctx.deliveries


@everywhere
def hold_and_raise(how):
    ballast = b"x" * 20_000_000
    try:
        raise ValueError(len(ballast))
    except ValueError as error:
        if how == "plain":
            raise
        kept = error
    raise ExceptionGroup("all failed", [kept]) if how == "group" else kept


@everywhere
def hold_in_a_cycle():
    cycle = [b"x" * 20_000_000]
    cycle.append(cycle)
    time.sleep(0.1)


@app.task("hold_and_retry", max_retries=1)
async def hold_and_retry(ctx):
    ballast = b"x" * 20_000_000
    ctx.retry(0, len(ballast))


@everywhere
def resident():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@app.task("pid", process=True)
def pid(megabytes=0, seconds=0):
    hoard.append(b"x" * (megabytes << 20))
    time.sleep(seconds)
    return os.getpid()


@app.task("stuck", process=True)
def stuck(ctx):
    for done in range(100_001):
        ctx.progress(done, 200_000, "counting")
    Path("stuck").write_text(str(os.getpid()))
    time.sleep(60)


@app.task("patch")
def patch():
    from gevent import monkey

    monkey.patch_all()
    time.sleep(0.2)


@app.task("sleep")
async def sleep():
    await asyncio.sleep(3600)


@app.task("leave_a_program", process=True)
def leave_a_program():
    return subprocess.Popen(["sleep", "60"]).pid


@app.task("wait_for_all")
def wait_for_all():
    for _ in range(3):
        if not os.fork():
            os._exit(0)
    count = 0
    try:
        while os.wait():
            count += 1
    except ChildProcessError:
        return count
