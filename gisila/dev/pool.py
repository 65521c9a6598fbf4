"""Runs a WorkerPool as local worker processes, and restarts any that dies."""

import asyncio
import os
import subprocess
import sys
import threading
from typing import IO

from gisila.dev.display import Display
from gisila.dev.plan import PoolPlan
from gisila.errors import StoreError
from gisila.store import Store
from gisila.store.workers import leases

_POLL_SECONDS = 0.05
_RESTART_SECONDS = 1.0


class LocalPool:
    def __init__(self, plan: PoolPlan, store: Store, display: Display, log_level: str) -> None:
        self.plan = plan
        self._store = store
        self._display = display
        self._processes: set[subprocess.Popen[str]] = set()
        self._keepers: list[asyncio.Task[None]] = []
        self._is_stopping = False
        # The shell comes before the manifest, whose values are meant for the cluster.
        self._environment = {
            **plan.env,
            **os.environ,
            **plan.settings,
            "GISILA_REDIS_URL": store.endpoint.url,
            "GISILA_NAMESPACE": store.namespace,
            "GISILA_EVENTS": "1",
            "GISILA_LOG_FORMAT": "json",
            "GISILA_LOG_LEVEL": log_level,
            "GISILA_HTTP_PORT": "",
            "PYTHONUNBUFFERED": "1",
            "PYTHONIOENCODING": "utf-8",
            # Python tells a stale .pyc by the second, which misses an edit right after a start.
            "PYTHONDONTWRITEBYTECODE": "1",
        }

    async def start(self) -> bool:
        """False if the app does not come up. One worker goes first, so that its error is shown once."""
        for count in (min(self.plan.workers, 1), self.plan.workers - 1):
            outcomes = [asyncio.get_running_loop().create_future() for _ in range(count)]
            self._keepers += [asyncio.create_task(self._keep_one_running(outcome)) for outcome in outcomes]
            if not all(await asyncio.shield(asyncio.gather(*outcomes))):
                return False
        return True

    def drain(self) -> None:
        self._is_stopping = True
        for process in self._processes:
            process.terminate()

    def kill(self) -> None:
        self._is_stopping = True
        for process in self._processes:
            process.kill()

    @property
    def has_stopped(self) -> bool:
        return all(keeper.done() for keeper in self._keepers)

    async def stopped(self) -> None:
        await asyncio.gather(*self._keepers)

    async def _keep_one_running(self, came_up: asyncio.Future[bool]) -> None:
        try:
            while not self._is_stopping:
                if not await self._run_worker(came_up) or self._is_stopping:
                    break
                await asyncio.sleep(_RESTART_SECONDS)
        finally:
            if not came_up.done():
                came_up.set_result(False)

    async def _run_worker(self, came_up: asyncio.Future[bool]) -> bool:
        """Runs one process to its end. False if it never came up, which another try would not change."""
        process = subprocess.Popen(  # noqa: ASYNC220
            [sys.executable, "-P", "-m", "gisila.cli.dev_worker", self.plan.app, str(os.getpid())],
            cwd=self.plan.folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="backslashreplace",
            start_new_session=True,  # Ctrl-C is for us, so that a worker hears it once
        )
        self._processes.add(process)
        relay = threading.Thread(target=self._relay, args=[process.stdout], daemon=True)
        relay.start()
        is_up = False
        while True:
            has_ended = process.poll() is not None  # asked first: a task may end it as soon as it has a lease
            if not is_up and (is_up := bool(await self._leases_of(process.pid))) and not came_up.done():
                came_up.set_result(True)
            if has_ended:
                break
            await asyncio.sleep(_POLL_SECONDS)
        self._processes.remove(process)
        await asyncio.to_thread(relay.join, 1)  # a child of the worker may hold the pipe open

        status = process.returncode
        ending = f"was ended by signal {-status}" if status < 0 else f"exited with status {status}"
        if is_up and not self._is_stopping:
            self._display.show("error", self.plan.name, f"a worker {ending}; starting another")
        elif not self._is_stopping:
            self._display.show("error", self.plan.name, f"a worker {ending} before it was ready")
        if status:
            await self._recover_tasks(process.pid, ending)
        return is_up

    def _relay(self, output: IO[str]) -> None:
        with output:
            for line in output:
                self._display.show_output(self.plan.name, line)

    async def _leases_of(self, pid: int) -> list[str]:
        try:
            workers = await self._store.run(leases.list_workers())
        except StoreError:
            return []  # the worker says so itself
        return [each.id for each in workers if (each.identity.pid, each.identity.pool) == (pid, self.plan.name)]

    async def _recover_tasks(self, pid: int, ending: str) -> None:
        """Recovers a dead worker's tasks at once, as the operator does, without waiting for its lease to run out."""
        cause = leases.RecoveryCause(f"its worker {ending}", is_crash=not self._is_stopping)
        for worker in await self._leases_of(pid):
            await self._store.run(leases.recover(worker, cause))
