"""Records how each claimed task ended: in the ack buffer, the meters, the log and the events."""

import logging
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable

from gisila.client.base import Client
from gisila.protocol import transitions
from gisila.protocol.message import Event, Failure, Message, Reason
from gisila.protocol.transitions import Claimed, Transition
from gisila.store.workers.acks import AckBuffer
from gisila.times import format_duration
from gisila.worker import retry
from gisila.worker.handler import Outcome, RunFailure
from gisila.worker.history import LARGE_BYTES, Described, describe_run
from gisila.worker.meters import DURATION_BOUNDS, Meter
from gisila.worker.run import Run

_REVOKED = Failure("Revoked", "the task was revoked")
_EXPIRED = Failure("Expired", "the task expired before it could start")
_LONGEST_DETAIL = 200
NOTICE_WEIGHT = 4096  # what an outcome counts for in `owed`, besides the bytes of its result
log = logging.getLogger("gisila.worker")


class Completer:
    def __init__(self, app: Client, acks: AckBuffer, emits_events: bool) -> None:
        self.acks = acks
        self.emits_events = emits_events
        self.worker_id = ""
        self.meters: defaultdict[tuple[str, str], Meter] = defaultdict(Meter)
        self.dead_letters: Counter[tuple[str, str]] = Counter()  # by queue and reason
        self.owed = 0  # how far the on_finished hooks lag behind the outcomes that this worker has recorded
        self.recorded = 0  # all that has been added to `owed`
        self.heaviest = NOTICE_WEIGHT  # of the recent outcomes
        self.on_owed: Callable[[], None] = lambda: None
        self._app = app
        self._hooks = app.hooks.finished

    def ran(self, run: Run, outcome: Outcome) -> None:
        message = run.message
        seconds = time.perf_counter() - run.timer_start
        meter = self.meters[run.queue, message.task]
        meter.by_duration[bisect_left(DURATION_BOUNDS, seconds)] += 1
        meter.seconds += seconds
        if message.at:
            meter.waited += run.claimed_at - (message.due or message.at)
        if run.is_revoked:
            meter.add_unsuccessful(describe_run(run, outcome, seconds, "revoked"))
            self.revoked(run.claimed)
        elif isinstance(outcome, bytes):
            meter.successes += 1
            is_large = len(run.raw) + len(outcome) > LARGE_BYTES
            meter.recent.append(describe_run(run, outcome, seconds) if is_large else (run, outcome, seconds))
            ttl = run.handler.result_ttl
            is_linked = message.next or message.group or message.fork or message.errbacks
            if is_linked or message.dedupe or message.schedule or self._hooks:
                self.succeeded(run.claimed, outcome, ttl)
            else:
                self.acks.add_success(run.queue, message.task, message.id, ttl, outcome)
            if self.emits_events:
                self.emit("task_succeeded", run.claimed, outcome[:_LONGEST_DETAIL].decode(errors="ignore"), seconds)
        else:
            meter.add_unsuccessful(self._run_failed(run, outcome, seconds))

    def _run_failed(self, run: Run, outcome: RunFailure, seconds: float) -> Described:
        claimed, failure = run.claimed, outcome.failure
        clock = self._app.store.clock  # a test's, which stands still while the handler runs
        match retry.decide(run, outcome, now=clock() if clock else run.claimed_at + int(seconds * 1000)):
            case retry.Redeliver():
                self._log(logging.WARNING, claimed, f"was cut short and will run again: {failure}")
                self.acks.add(transitions.crashed(claimed, failure.message))
                return describe_run(run, outcome, seconds, "interrupted")
            case retry.PlannedRetry(delay, wait_ms):
                text = f"retry {run.retries + 1} of {run.max_retries} in {format_duration(delay)}: {failure}"
                self._log(logging.WARNING, claimed, text)
                self.acks.add(transitions.retried(claimed, failure, wait_ms))
                self.emit("task_retried", claimed, text, seconds)
                return describe_run(run, outcome, seconds, "retried")
            case retry.GiveUp(reason, failure):
                self.failed(claimed, reason, failure, seconds)
                return describe_run(run, RunFailure(failure), seconds, "failed")

    def failed(self, claimed: Claimed, reason: Reason, failure: Failure, seconds: float | None = None) -> None:
        self._add_dead_letter(claimed, reason, failure)
        self._log(logging.ERROR, claimed, f"failed: {failure}\n{failure.traceback}".rstrip())
        self.emit("task_failed", claimed, str(failure), seconds)

    def malformed(self, task_id: str, queue: str, problem: str) -> None:
        log.error("a message in %s is malformed and became the dead letter %s: %s", queue, task_id, problem)
        self._add_dead_letter(Claimed(Message(task_id), b"", queue), "malformed", Failure("MalformedMessage", problem))

    def _add_dead_letter(self, claimed: Claimed, reason: Reason, failure: Failure) -> None:
        self._end(transitions.failed(claimed, reason, failure, self._app.dead_letter_ttl))
        self.dead_letters[claimed.queue, reason] += 1

    def revoked(self, claimed: Claimed) -> None:
        self._end(self._revoked(claimed, _REVOKED))

    def expired(self, claimed: Claimed) -> None:
        transition = self._revoked(claimed, _EXPIRED)
        transition.refund = True
        self._end(transition)

    def succeeded(self, claimed: Claimed, value: bytes, ttl: int) -> None:
        """Records a success that the store must follow up, as for a workflow step or a dedupe key."""
        self._end(transitions.succeeded(claimed, value, ttl))

    def _end(self, transition: Transition) -> None:
        self.acks.add(transition)
        if self._hooks:
            weight = NOTICE_WEIGHT + len(transition.value)
            self.owed += weight
            self.recorded += weight
            self.heaviest = max(weight, self.heaviest - self.heaviest // 64)
            self.on_owed()

    def _revoked(self, claimed: Claimed, error: Failure) -> Transition:
        self.emit("task_revoked", claimed, str(error))
        return transitions.revoked(claimed, error, self._app.result_ttl_of(self._app.lookup(claimed.message.task)))

    def emit(self, kind: str, claimed: Claimed, detail: str = "", seconds: float | None = None) -> None:
        if self.emits_events:
            message, _, queue = claimed
            detail = detail[:_LONGEST_DETAIL]
            self.acks.add_event(
                Event(kind, message.id, message.task, queue, self.worker_id, message.schedule, seconds, detail)
            )

    def _log(self, level: int, claimed: Claimed, text: str) -> None:
        log.log(level, "%s", text, extra={"task_id": claimed.message.id, "task_name": claimed.message.task})
