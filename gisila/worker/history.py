"""Leaves what the dashboard looks back on. This runs in the heartbeat's thread, away from the tasks' path."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from gisila.errors import StoreError
from gisila.store import Store
from gisila.store.history import runs, samples
from gisila.store.tidy import tidy
from gisila.worker.meters import Meter
from gisila.worker.recent import Described, Undescribed, describe

_MOST_IN_A_REPORT = 200


def write_history(store: Store, worker_id: str, meters: Mapping[tuple[str, str], Meter], *, samples_too: bool) -> None:
    """A full or absent Redis loses history, and nothing else."""
    taken = list(_take_recent(meters))
    if len(taken) > _MOST_IN_A_REPORT:
        taken = sorted(taken, key=lambda each: each[0])[:_MOST_IN_A_REPORT]
    ended = [each if isinstance(each, Described) else describe(*each) for _, each in taken]
    for record, _ in ended:
        record.worker = worker_id
    with suppress(StoreError):
        if ended:
            store.run_sync(runs.add_runs(ended))
    with suppress(StoreError):
        if samples_too:
            store.run_sync(tidy())
            store.run_sync(samples.take_samples())


def _take_recent(meters: Mapping[tuple[str, str], Meter]) -> Iterator[tuple[int, Described | Undescribed]]:
    """With each run's rank among those of its task, so that a frequent task cannot crowd out a rare one."""
    for meter in list(meters.values()):
        for recent in (meter.recent, meter.recent_setbacks):
            for rank in range(len(recent)):
                yield rank, recent.popleft()
