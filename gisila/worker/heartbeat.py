"""Renews the worker's lease from a thread, so that a handler which blocks the event loop does not lose it.

The thread also learns of revocations, reports what the worker is doing, and recovers the tasks of dead workers.
"""

import heapq
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from gisila.errors import LeaseLost, StoreError
from gisila.store import Store
from gisila.store.workers import leases
from gisila.worker.admission import Admission
from gisila.worker.completer import Completer
from gisila.worker.executors.executor import Executor
from gisila.worker.history import write_history
from gisila.worker.meters import take_recent, totals_by_queue

_REPORTED_TASKS = 50
log = logging.getLogger("gisila.worker")


class Heartbeat(threading.Thread):
    def __init__(
        self,
        worker_id: str,
        store: Store,
        lease: float,
        executor: Executor,
        admission: Admission,
        completer: Completer,
        on_beat: Callable[[StoreError | None], None],
    ) -> None:
        super().__init__(name="gisila-heartbeat", daemon=True)
        self._worker_id = worker_id
        self._store = store
        self._interval = min(1.0, lease / 4)
        self._executor = executor
        self._admission = admission
        self._meters = completer.meters
        self._on_beat = on_beat
        self._stopping = threading.Event()
        self._reported = totals_by_queue(self._meters)
        self._number = 0
        self._unanswered: dict[str, Counter[str]] | None = None
        self._connected_since = self._renewed_at = time.monotonic()

    def run(self) -> None:
        write_history(self._store, self._worker_id, [], samples_too=True)  # or a new queue's first runs count as old
        while not self._stopping.is_set():
            try:
                self._beat()
            except LeaseLost as error:
                self._on_beat(error)
                return
            except StoreError as error:
                self._on_beat(error)
                self._stopping.wait(0.1)
            else:
                self._on_beat(None)
        with suppress(StoreError):
            self._report()  # the last counts
            write_history(self._store, self._worker_id, list(take_recent(self._meters)), samples_too=True)

    def stop(self, wait: bool) -> None:
        """With `wait`, blocks until the last report has gone out."""
        self._stopping.set()
        if not wait:
            return
        with suppress(StoreError):
            self._store.run_sync(leases.interrupt_renewal(self._worker_id))
            self.join(2)

    def _beat(self) -> None:
        # Redis does the waiting, so the report comes in a call of its own: sent along, it would be a beat old.
        waited = self._store.run_sync(leases.renew(self._worker_id, 0, leases.Activity(), {}, self._interval))
        self._flag_revoked(waited)
        renewal = self._report()
        now = time.monotonic()
        if waited.had_lapsed or renewal.had_lapsed or now - self._renewed_at > 2 * self._interval + 0.15:
            self._connected_since = now
        self._renewed_at = now
        for worker, lease in renewal.expired.items():
            if count := self._store.run_sync(leases.recover_expired(worker, lease, now - self._connected_since)):
                log.warning("%s; %d of its tasks are back in their queues", leases.expiry_of(worker).note, count)
        write_history(self._store, self._worker_id, list(take_recent(self._meters)), samples_too=renewal.is_sampler)

    def _flag_revoked(self, renewal: leases.Renewal) -> None:
        for task_id in renewal.revoked:
            if run := self._executor.running.get(task_id):
                run.flag("is_revoked")

    def _report(self) -> leases.Renewal:
        if self._unanswered is None:
            self._number += 1
            self._unanswered = totals_by_queue(self._meters)
        news = {
            queue: dict(counts - self._reported.get(queue, Counter())) for queue, counts in self._unanswered.items()
        }
        renewal = self._store.run_sync(leases.renew(self._worker_id, self._number, self._activity(), news))
        self._reported, self._unanswered = self._unanswered, None
        return renewal

    def _activity(self) -> leases.Activity:
        now = time.perf_counter()
        oldest = heapq.nsmallest(
            _REPORTED_TASKS, list(self._executor.running.values()), key=lambda run: run.timer_start
        )
        running = [leases.RunningTask(run.id, run.task, run.queue, round(now - run.timer_start, 3)) for run in oldest]
        return leases.Activity(running, draining=not self._admission.is_open)
