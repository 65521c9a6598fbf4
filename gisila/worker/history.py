"""Writes the history that the dashboard shows: recent runs, and samples of each queue.

The heartbeat's thread does the writing, so that it never delays a task.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from gisila.errors import StoreError
from gisila.protocol.message import Failure, message_json
from gisila.store import Store
from gisila.store.history import runs, samples
from gisila.store.history.runs import RecentRun
from gisila.store.tidy import tidy
from gisila.worker.handler import Outcome
from gisila.worker.run import Run

# Newer runs replace most runs before the heartbeat takes them, so describing a run is left until then.
# A run that is larger than this is described at once, to free its memory.
LARGE_BYTES = 32_000
_LONGEST_MESSAGE = 4000
_LONGEST_TRACEBACK = 2000
_LONGEST_SUMMARY = 300
_LIFETIME_WITHOUT_RESULTS = 3600_000
_LONGEST_LIFETIME = 24 * 3600_000

Undescribed = tuple[Run, Outcome, float]  # a success, with its seconds
_MOST_IN_A_REPORT = 200


class Described(NamedTuple):
    record: RecentRun
    lifetime: int


Ranked = tuple[int, Described | Undescribed]  # a run, after its rank among the runs of its task


def describe_run(run: Run, outcome: Outcome, seconds: float, label: str = "succeeded") -> Described:
    message = run.message
    text = message_json(message.id, run.raw[: run.raw.index(b"\n") + 2 * _LONGEST_MESSAGE])
    record = RecentRun(
        id=message.id,
        task=message.task,
        queue=run.queue,
        outcome=label,
        ended=run.claimed_at + int(seconds * 1000),
        seconds=round(seconds, 6),
        waited=run.claimed_at - (message.due or message.at or run.claimed_at),
        worker="",
        message=text[:_LONGEST_MESSAGE].decode(errors="ignore"),
        is_whole=len(text) <= _LONGEST_MESSAGE,
    )
    if not isinstance(outcome, bytes):
        error = outcome.failure
        record.error = Failure(error.type, error.message[:_LONGEST_SUMMARY], error.traceback[-_LONGEST_TRACEBACK:])
    elif run.handler.result_ttl and label == "succeeded":
        record.result = outcome[:_LONGEST_SUMMARY].decode(errors="ignore")
    return Described(record, min(run.handler.result_ttl or _LIFETIME_WITHOUT_RESULTS, _LONGEST_LIFETIME))


def write_history(store: Store, worker_id: str, taken: Sequence[Ranked], *, samples_too: bool) -> None:
    """Ignores errors from Redis: if it is full or away, only history is lost."""
    if len(taken) > _MOST_IN_A_REPORT:
        taken = sorted(taken, key=lambda each: each[0])[:_MOST_IN_A_REPORT]
    ended = [each if isinstance(each, Described) else describe_run(*each) for _, each in taken]
    for record, _ in ended:
        record.worker = worker_id
    with suppress(StoreError):
        if ended:
            store.run_sync(runs.add_runs(ended))
    with suppress(StoreError):
        if samples_too:
            store.run_sync(tidy())
            store.run_sync(samples.take_samples())
