"""Notices when every slot holds a handler that waits for a result, and the awaited tasks have no slot to run in."""

import logging
import time
from itertools import islice

from gisila.monitoring.checks import DEADLOCK_ADVICE, describe_deadlock
from gisila.protocol.message import State
from gisila.store import Op
from gisila.store.tasks import results
from gisila.worker.executors.executor import Executor
from gisila.worker.settings import WorkerSettings

_SECONDS = 2.0  # in which a free slot of another worker would have taken the awaited task
_WARN_EVERY = 60.0
_MOST_INSPECTED = 4
_MOST_STEPS = 16
log = logging.getLogger("gisila.worker")


class DeadlockWatch:
    def __init__(self, executor: Executor, settings: WorkerSettings) -> None:
        self._executor = executor
        self._settings = settings
        self._awaited_since: dict[str, float] = {}
        self._warned_at = -_WARN_EVERY

    def check(self) -> Op[list[str]]:
        """Returns the names of the waiting tasks if the worker is deadlocked, and logs that now and then."""
        running, now = self._executor.running.copy(), time.monotonic()
        is_full = len(running) + len(self._executor.abandoned) >= self._settings.concurrency
        all_wait = is_full and all(run.awaited for run in running.values())
        awaited = [each for run in running.values() for each in run.awaited if each not in running] if all_wait else []
        self._awaited_since = {each: self._awaited_since.get(each, now) for each in awaited}
        overdue = (each for each, since in self._awaited_since.items() if now - since >= _SECONDS)
        for task_id in islice(overdue, _MOST_INSPECTED):
            if (yield from self._needs_a_slot(task_id)):
                names = sorted({run.task for run in running.values()})
                self._warn(names, now)
                return names
        return []

    def _needs_a_slot(self, task_id: str) -> Op[bool]:
        """For a step of a workflow, the answer is that of the earliest step that has yet to run."""
        for _ in range(_MOST_STEPS):
            record = yield from results.inspect_task(task_id, with_payload=False)
            if record.state is not State.PENDING or not record.message:
                return False
            if not record.message.after:
                return record.queue in self._settings.queues
            task_id = record.message.after
        return False

    def _warn(self, names: list[str], now: float) -> None:
        if now - self._warned_at > _WARN_EVERY:
            self._warned_at = now
            log.warning("%s. %s", describe_deadlock("this worker", names), DEADLOCK_ADVICE)
