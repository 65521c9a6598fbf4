"""A run that has ended, on its way to the dashboard's history."""

from typing import NamedTuple

from gisila.protocol.message import Failure, message_json
from gisila.store.history.runs import RecentRun
from gisila.worker.handler import Outcome
from gisila.worker.run import Run

# Most runs are pushed out before the heartbeat looks, so they wait undescribed, unless that would hold much memory.
LARGE_BYTES = 32_000
_LONGEST_MESSAGE = 4000
_LONGEST_TRACEBACK = 2000
_LONGEST_SUMMARY = 300
_LIFETIME_WITHOUT_RESULTS = 3600_000
_LONGEST_LIFETIME = 24 * 3600_000

Undescribed = tuple[Run, Outcome, float]  # a success, with its seconds


class Described(NamedTuple):
    record: RecentRun
    lifetime: int


def describe(run: Run, outcome: Outcome, seconds: float, label: str = "succeeded") -> Described:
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
