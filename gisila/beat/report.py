"""A beat's log lines and metrics."""

import logging
from collections.abc import Sequence

from prometheus_client import Counter, Gauge, Histogram

from gisila.beat.firing import Firing
from gisila.store.schedules.beat import Fired
from gisila.store.schedules.state import Scope
from gisila.times import from_epoch_ms, to_iso

_NAMED_IN_LOG = 10  # of one batch; more would cost as much as enqueuing them
log = logging.getLogger("gisila.beat")

LEADER = Gauge("gisila_beat_leader", "1 while this beat holds the lock.", ["scope"])
_SLOTS = Counter("gisila_beat_slots", "Slots and triggers that this beat dealt with.", ["scope", "outcome"])
_LATENESS = Histogram(
    "gisila_beat_lateness_seconds",
    "From the slot to the enqueue, for the latest run of each batch.",
    ["scope"],
    buckets=(0.005, 0.02, 0.1, 0.5, 2, 10, 60, 600),
)


class Report:
    def __init__(self, scope: Scope) -> None:
        self._enqueued, self._missed, self._skipped = (
            _SLOTS.labels(scope, outcome) for outcome in ("enqueued", "missed", "skipped")
        )
        self._lateness = _LATENESS.labels(scope)

    def batch(self, firings: Sequence[Firing], fired: Fired, enqueued: Sequence[Firing]) -> None:
        for index, firing in enumerate(firings):
            if firing.advance.extras or index in fired.not_fired:
                self._unusual(firing, fired.not_fired.get(index))
        if not enqueued:
            return
        runs = sum(len(firing.runs) for firing in enqueued)
        self._enqueued.inc(runs)
        self._lateness.observe(
            max(0, fired.now - min(firing.runs[0] + firing.cached.offset for firing in enqueued)) / 1000
        )
        if len(enqueued) > _NAMED_IN_LOG:
            log.info("enqueued %d runs of %d schedules", runs, len(enqueued))
        elif log.isEnabledFor(logging.INFO):
            for firing in enqueued:
                earlier = f" and {len(firing.runs) - 1} earlier slots" if len(firing.runs) > 1 else ""
                task, slot = firing.cached.entry.task_name, _time(firing.runs[-1])
                log.info("%s: enqueued %s for %s%s", firing.cached.id, task, slot, earlier)

    def _unusual(self, firing: Firing, reason: str | None) -> None:
        name, entry, extras = firing.cached.id, firing.cached.entry, firing.extras
        if reason == "waiting":
            log.warning("%s waits for a worker that knows %s", name, entry.task_name)
        if reason in ("waiting", "stale"):
            return
        if extras.missed:
            self._missed.inc(extras.missed[0])
            log.warning("%s missed %d slots, up to %s", name, extras.missed[0], _time(extras.missed[1]))
        if skipped := (extras.skipped[0] if extras.skipped else 0) + (reason == "skipped"):
            self._skipped.inc(skipped)
            log.info("%s skipped %d slots: its concurrency policy is %s", name, skipped, entry.concurrency_policy)


def _time(milliseconds: int) -> str:
    return to_iso(from_epoch_ms(milliseconds))
