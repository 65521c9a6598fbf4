"""Workers for tests: in the test's own loop, or as the real command."""

import asyncio
import subprocess
from contextlib import asynccontextmanager

from testbed.command import GISILA, clean_environment


@asynccontextmanager
async def running(app, **options):
    worker = app.worker(**{"drain_timeout": 5, **options})
    task = asyncio.create_task(worker.run())
    try:
        yield worker
    finally:
        worker.drain()
        await task


class WorkerProcess:
    """`gisila worker`, run in `folder`, where it also leaves its log."""

    def __init__(self, folder, target, redis_url, namespace, *flags, **variables):
        self._log = folder / f"worker-{id(self)}.log"
        environment = clean_environment(GISILA_REDIS_URL=redis_url, GISILA_NAMESPACE=namespace, **variables)
        with self._log.open("w") as log:
            command = [*GISILA, "worker", target, *flags]
            self.process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def has_exited(self):
        return self.process.poll() is not None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
