"""An app whose `on_finished` hook writes to the file `outcomes`, for real worker processes."""

import asyncio
import json
import os
import signal
import time
from pathlib import Path

from gisila import GisilaQueue

app = GisilaQueue.from_env()


@app.task("echo")
async def echo(value):
    return value


@app.task("overruns", time_limit=0.05)
def overruns():
    time.sleep(0.2)


@app.task("unstorable")
def unstorable():
    return object()


@app.task("killed", process=True, redeliver=False)
def killed():
    os.kill(os.getpid(), signal.SIGKILL)


@app.task("sleeps")
async def sleeps():
    await asyncio.sleep(3600)


@app.task("sleeps_in_child", process=True)
def sleeps_in_child():
    Path("child").write_text(str(os.getpid()))
    time.sleep(3600)


@app.on_finished
def record(outcome):
    if outcome.result == os.environ.get("HANG_ON", "nothing"):
        Path("hanging").touch()
        time.sleep(3600)
    with Path("outcomes").open("a") as file:
        file.write(json.dumps([outcome.id, outcome.state, outcome.error and outcome.error.type]) + "\n")
