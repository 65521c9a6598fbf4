"""The code that a child process runs. It imports the app, runs the startup hooks, and takes one job at a time."""

import asyncio
import contextvars
import importlib
import os
import signal
import threading
from collections.abc import Awaitable, Sequence
from contextlib import AsyncExitStack, suppress
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from gisila.client import parents
from gisila.client.base import Client
from gisila.errors import StoreFull
from gisila.logs import configure_logging, running_task
from gisila.protocol.message import decode_record
from gisila.tasks.context import TaskContext
from gisila.worker.handler import Handler, Outcome, RunFailure, await_it, failure_of


class Job(NamedTuple):
    number: int
    id: str
    raw: bytes
    queue: str
    claimed_at: int


def kill_group(pid: int) -> None:
    """Kills a child and the programs that it started."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
    if pid == os.getpid():
        os._exit(1)


class _Context(TaskContext):
    sending = threading.Lock()
    jobs: Connection

    def note_no_room(self, error: StoreFull) -> None:
        with self.sending:
            if parents.find_parent:  # or else a thread has outlived its job
                self.jobs.send(error)


class _Flags:
    """Follows the parent's flags for the current job, and ends this process if the parent is gone."""

    def __init__(self, pipe: Connection) -> None:
        self._lock = threading.Lock()
        self._latest = (-1, False, False)
        self._current: tuple[int, TaskContext] | None = None
        threading.Thread(target=self._listen, args=(pipe,), daemon=True).start()

    def follow(self, number: int, context: TaskContext) -> None:
        self._current = (number, context)
        self._apply()

    def _listen(self, pipe: Connection) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._latest = pipe.recv()
                self._apply()
        kill_group(os.getpid())  # another worker will run this task, and the two must not overlap

    def _apply(self) -> None:
        with self._lock:
            latest, current = self._latest, self._current
            if current and current[0] == latest[0]:
                _, current[1].is_revoked, current[1].is_draining = latest


def serve(
    jobs: Connection, flag_pipe: Connection, modules: Sequence[str], task_name: str, logging: tuple[str, str] | None
) -> None:
    if hasattr(os, "setsid"):
        os.setsid()  # so that the programs which a handler starts can be killed with it
    # A signal to every process of a service is the parent's to act on.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    if logging:
        configure_logging(*logging)
    flags, lifetime = _Flags(flag_pipe), AsyncExitStack()
    with asyncio.Runner() as runner:
        try:
            app = _find_app(modules, task_name)
            runner.run(lifetime.enter_async_context(app.hooks.lifetime()))
        except Exception as error:
            jobs.send(RunFailure(failure_of(error)))
            return
        jobs.send(None)
        with suppress(EOFError):
            while True:
                outcome = contextvars.copy_context().run(_run, app, jobs.recv(), jobs, flags, runner)
                with _Context.sending:
                    parents.find_parent = None
                    jobs.send(outcome)
        runner.run(lifetime.aclose())


def _find_app(modules: Sequence[str], task_name: str) -> Client:
    for module in modules:
        importlib.import_module(module)
        for app in list(Client.instances):
            app.hooks.load()  # Django must be set up before a module that has models is imported
    for app in Client.instances:
        if app.lookup(task_name):
            return app
    raise LookupError(f"{task_name} has process=True, so importing its module must register it")


def _run(app: Client, job: Job, jobs: Connection, flags: _Flags, runner: asyncio.Runner) -> Outcome:
    def wait(awaitable: Awaitable[Any]) -> Any:
        try:
            return runner.run(await_it(awaitable), context=contextvars.copy_context())
        finally:
            runner.run(app.flush())  # this loop stands still between jobs

    message = decode_record(job.id, job.raw)
    definition = app.registry[message.task]
    context = _Context(definition, message, job.queue, job.claimed_at)
    context.jobs, parents.find_parent = jobs, lambda: context
    flags.follow(job.number, context)
    running_task.set(context)
    args, kwargs = definition.parameters.restore(message.args, message.kwargs)
    return Handler(app, definition).run_blocking(context, args, kwargs, wait)
