"""Leaves what the dashboard looks back on. This runs in the heartbeat's thread, away from the tasks' path."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from gisila.errors import StoreError
from gisila.message import Failure
from gisila.store import Store, runs, samples
from gisila.worker.meters import Ended, Meter

_MOST_IN_A_REPORT = 200
_LONGEST_MESSAGE = 4000
_LONGEST_TRACEBACK = 2000
_LONGEST_SUMMARY = 300
_LIFETIME_WITHOUT_RESULTS = 3600_000
_LONGEST_LIFETIME = 24 * 3600_000


def write_history(store: Store, worker_id: str, meters: Mapping[tuple[str, str], Meter], *, samples_too: bool) -> None:
    """A full or absent Redis loses history, and nothing else."""
    ended = list(_take_recent(meters))
    if len(ended) > _MOST_IN_A_REPORT:
        ended = sorted(ended, key=lambda each: each[0])[:_MOST_IN_A_REPORT]
    with suppress(StoreError):
        if ended:
            store.run_sync(runs.add_runs([_describe(each, worker_id) for _, each in ended]))
        if samples_too:
            store.run_sync(samples.take_samples())


def _take_recent(meters: Mapping[tuple[str, str], Meter]) -> Iterator[tuple[int, Ended]]:
    """With each run's rank among those of its task, so that a frequent task cannot crowd out a rare one."""
    for meter in list(meters.values()):
        for recent in (meter.recent, meter.recent_setbacks):
            for rank in range(len(recent)):
                yield rank, recent.popleft()


def _describe(ended: Ended, worker_id: str) -> tuple[runs.RecentRun, int]:
    run, verdict, seconds, outcome = ended
    message = run.message
    record = runs.RecentRun(
        id=message.id,
        task=message.task,
        queue=run.queue,
        outcome=outcome,
        ended=run.claimed_at + int(seconds * 1000),
        seconds=round(seconds, 6),
        waited=run.claimed_at - (message.due or message.at or run.claimed_at),
        worker=worker_id,
        message=run.raw[:_LONGEST_MESSAGE].decode(errors="ignore"),
        is_whole=len(run.raw) <= _LONGEST_MESSAGE,
    )
    if not isinstance(verdict, bytes):
        error = verdict.failure
        record.error = Failure(error.type, error.message[:_LONGEST_SUMMARY], error.traceback[-_LONGEST_TRACEBACK:])
    elif run.handler.result_ttl and outcome == "succeeded":
        record.result = verdict[:_LONGEST_SUMMARY].decode(errors="ignore")
    return record, min(run.handler.result_ttl or _LIFETIME_WITHOUT_RESULTS, _LONGEST_LIFETIME)
