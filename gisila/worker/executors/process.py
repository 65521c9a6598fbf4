"""Child processes for `process=True`: spawned on demand, reused, and killed at the hard limit."""

import multiprocessing
import signal
import threading
from collections.abc import Callable
from contextlib import suppress

from gisila import logs
from gisila.client.base import Client
from gisila.errors import StoreFull
from gisila.protocol.message import Failure
from gisila.worker.executors.child import Job, kill_group, serve
from gisila.worker.handler import Outcome, RunFailure
from gisila.worker.run import Run

_SHUTDOWN_SECONDS = 5


class Child:
    def __init__(self, app: Client, task_name: str) -> None:
        context = multiprocessing.get_context("spawn")  # a fork would copy the worker's threads and sockets
        self.jobs, their_jobs = context.Pipe()
        their_flags, self.flags = context.Pipe(duplex=False)
        arguments = (their_jobs, their_flags, app.hooks.modules, task_name, logs.configured)
        self.process = context.Process(target=serve, args=arguments, name="gisila-child")
        self.process.start()
        their_jobs.close()
        their_flags.close()
        self.is_ready = False
        self.jobs_done = 0

    def kill(self) -> None:
        assert self.process.pid
        self.process.kill()
        kill_group(self.process.pid)

    def end(self, timeout: float = 0) -> int:
        """Returns the exit code."""
        self.jobs.close()
        self.process.join(timeout)
        self.kill()
        self.process.join()
        self.flags.close()
        return self.process.exitcode or 0


class Children:
    def __init__(self, app: Client) -> None:
        self._app = app
        self._idle: list[Child] = []
        self._lock = threading.Lock()

    def run(self, run: Run, on_start: Callable[[], object]) -> Outcome:
        """Blocks, so it belongs in a thread. `on_start` is called once the child has imported the app."""
        child = self._take(run.task)
        number = child.jobs_done

        def pass_flags() -> None:
            with self._lock, suppress(OSError):
                if child.jobs_done != number:
                    return
                if run.must_stop:
                    child.kill()
                else:
                    child.flags.send((number, run.is_revoked, run.is_draining))

        run.on_flags = pass_flags
        pass_flags()
        try:
            outcome = None if child.is_ready else child.jobs.recv()
            child.is_ready = outcome is None
            if child.is_ready:
                on_start()
                child.jobs.send(Job(number, run.id, run.raw, run.queue, run.claimed_at))
                while isinstance(outcome := child.jobs.recv(), StoreFull):
                    run.note_no_room(outcome)
        except (EOFError, OSError):
            outcome = None
        with self._lock:
            child.jobs_done += 1
            if outcome is not None and child.is_ready and not run.must_stop:
                self._idle.append(child)
                return outcome  # type: ignore[no-any-return]
        ending = _describe_exit(child.end(timeout=1))
        return outcome or RunFailure(Failure("ProcessDied", f"its child process {ending}"), is_crash=True)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for child in idle:
            child.jobs.close()  # all at once, so that their shutdown hooks overlap
        for child in idle:
            child.end(_SHUTDOWN_SECONDS)

    def _take(self, task_name: str) -> Child:
        with self._lock:
            while self._idle:
                child = self._idle.pop()
                if child.process.is_alive():
                    return child
                child.end()
        return Child(self._app, task_name)


def _describe_exit(code: int) -> str:
    return f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with code {code}"
