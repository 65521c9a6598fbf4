"""Writes down how each claimed message ended: in the ack buffer, the meters, the log and the events."""

import logging
import time
from bisect import bisect_left
from collections import Counter, defaultdict

from gisila.client.base import Client
from gisila.protocol import transitions
from gisila.protocol.message import Event, Failure, Message
from gisila.protocol.transitions import Claimed, Transition
from gisila.store.workers.acks import AckBuffer
from gisila.times import format_duration, to_milliseconds
from gisila.worker.handler import Outcome, RunFailure
from gisila.worker.meters import DURATION_BOUNDS, Meter
from gisila.worker.recent import LARGE_BYTES, describe
from gisila.worker.run import Run

_REVOKED = Failure("Revoked", "the task was revoked")
_EXPIRED = Failure("Expired", "the task expired before it could start")
_LONGEST_DETAIL = 200
log = logging.getLogger("gisila.worker")


class Completer:
    def __init__(self, app: Client, acks: AckBuffer, emits_events: bool) -> None:
        self.acks = acks
        self.emits_events = emits_events
        self.worker_id = ""
        self.meters: defaultdict[tuple[str, str], Meter] = defaultdict(Meter)
        self.dead_letters: Counter[tuple[str, str]] = Counter()  # by queue and reason
        self._app = app

    def ran(self, run: Run, outcome: Outcome) -> None:
        message = run.message
        seconds = time.perf_counter() - run.timer_start
        meter = self.meters[run.queue, message.task]
        meter.by_duration[bisect_left(DURATION_BOUNDS, seconds)] += 1
        meter.seconds += seconds
        if message.at:
            meter.waited += run.claimed_at - (message.due or message.at)
        if run.is_revoked:
            meter.add_setback(describe(run, outcome, seconds, "revoked"))
            self.revoked(run.claimed)
        elif isinstance(outcome, bytes):
            meter.successes += 1
            is_large = len(run.raw) + len(outcome) > LARGE_BYTES
            meter.recent.append(describe(run, outcome, seconds) if is_large else (run, outcome, seconds))
            ttl = run.handler.result_ttl
            if message.next or message.group or message.fork or message.dedupe or message.schedule:
                self.succeeded(run.claimed, outcome, ttl)
            else:
                self.acks.add_success(run.queue, message.task, message.id, ttl, outcome)
            if self.emits_events:
                self.emit("task_succeeded", run.claimed, outcome[:_LONGEST_DETAIL].decode(errors="ignore"), seconds)
        else:
            meter.add_setback(describe(run, outcome, seconds, self._set_back(run, outcome, seconds)))

    def _set_back(self, run: Run, run_failure: RunFailure, seconds: float) -> str:
        claimed, failure = run.claimed, run_failure.failure
        now = run.claimed_at + int(seconds * 1000)
        if run_failure.is_crash and run.definition.redeliver and not run.message.crashes:
            self._log(logging.WARNING, claimed, f"was cut short and will run again: {failure}")
            self.acks.add(transitions.crashed(claimed, failure.message))
            return "interrupted"
        if run_failure.wants_retry and run.can_retry:
            delay = (
                run.definition.backoff_for(run.retries + 1) if run_failure.countdown is None else run_failure.countdown
            )
            plan = f"retry {run.retries + 1} of {run.max_retries} in {format_duration(delay)}"
            self._log(logging.WARNING, claimed, f"{plan}: {failure}")
            wait = to_milliseconds(delay)
            if (expiry := run.message.expiry) is not None:  # past it, waiting would only keep a dedupe key held
                wait = min(wait, max(0, expiry - now) + 1)
            self.acks.add(transitions.retried(claimed, failure, wait))
            self.emit("task_retried", claimed, f"{plan}: {failure}", seconds)
            return "retried"
        if failure.type == "RetryTask":
            failure.message += f", but none is left (max_retries is {run.max_retries})"
        reason = "failed" if not run_failure.is_crash else "crashed" if run.definition.redeliver else "interrupted"
        self.failed(claimed, reason, failure, seconds)
        return "failed"

    def failed(self, claimed: Claimed, reason: str, failure: Failure, seconds: float | None = None) -> None:
        self.acks.add(transitions.failed(claimed, reason, failure, self._app.dead_letter_ttl))
        self.dead_letters[claimed.queue, reason] += 1
        self._log(logging.ERROR, claimed, f"failed: {failure}\n{failure.traceback}".rstrip())
        self.emit("task_failed", claimed, str(failure), seconds)

    def malformed(self, task_id: str, queue: str, problem: str) -> None:
        log.error("a message in %s is malformed and became the dead letter %s: %s", queue, task_id, problem)
        claimed, failure = Claimed(Message(task_id), b"", queue), Failure("MalformedMessage", problem)
        self.acks.add(transitions.failed(claimed, "malformed", failure, self._app.dead_letter_ttl))
        self.dead_letters[queue, "malformed"] += 1

    def revoked(self, claimed: Claimed) -> None:
        self.acks.add(self._revoked(claimed, _REVOKED))

    def expired(self, claimed: Claimed) -> None:
        transition = self._revoked(claimed, _EXPIRED)
        transition.refund = True
        self.acks.add(transition)

    def succeeded(self, claimed: Claimed, value: bytes, ttl: int) -> None:
        """For a task from which something follows."""
        self.acks.add(transitions.succeeded(claimed, value, ttl))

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
