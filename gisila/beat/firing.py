"""Works out a schedule's next step ahead of time, so that at its slot only the sending is left."""

import itertools
import os
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct

from gisila.beat.plan import Plan, plan
from gisila.beat.tracked import Tracked
from gisila.protocol.ids import derived_task_id
from gisila.protocol.message import encode
from gisila.schedules.schedule import IntervalSchedule
from gisila.store.schedules.beat import Advance, Extras
from gisila.store.tasks.enqueue import MAX_BATCH_BYTES, MAX_BATCH_MESSAGES
from gisila.times import from_epoch_ms, to_iso

# A beat may stall between deciding and sending. After this long, Redis refuses the step and it is worked out again.
_VALID_MS = 10_000
_VALID_WITH_DEADLINE_MS = 1000
_BUCKET_MS = 2 * 3600_000  # the results of a cron schedule's runs within so long are stored together
_serial = itertools.count()


class Firing(Struct, gc=False):
    tracked: Tracked
    at: int  # the moment that it was worked out for
    valid_until: int
    advance: Advance
    extras: Extras
    runs: Sequence[int]
    cursor: int | None
    due: int | None
    last_run: int | None


class FiringPlanner:
    def __init__(self, *, stores_last_run: bool) -> None:
        self._stores_last_run = stores_last_run
        self._token = os.urandom(5).hex()  # so that a beat knows its own step after a lost reply

    def prepare(self, tracked: Tracked, at: int) -> Firing | None:
        """None if there is nothing to do at that moment."""
        if tracked.triggers:
            trigger = tracked.triggers[0]
            decision = Plan(tracked.cursor, [trigger.at])
            return self._step(tracked, at, decision, Extras(trigger=True), [f"{trigger.task_id} {trigger.at}"])
        decision = Plan(tracked.cursor) if tracked.is_held else plan(tracked.entry, tracked.cursor, at, tracked.offset)
        if tracked.is_polled and not decision.runs and tracked.indexed is None:
            return None
        extras = Extras(missed=decision.missed)
        if len(decision.runs) > 1:
            decision = _thin_out(tracked, decision, extras)
        return self._step(tracked, at, decision, extras, [_run(tracked, slot) for slot in decision.runs])

    def _step(self, tracked: Tracked, at: int, decision: Plan, extras: Extras, runs: list[str]) -> Firing:
        entry, cursor = tracked.entry, decision.cursor
        if runs and entry.concurrency_policy != "Allow":
            extras.policy, extras.slot = entry.concurrency_policy, decision.runs[0]
        due = tracked.due_after(cursor)
        last_run = decision.last_run if runs else None
        advance = Advance(
            tracked.id,
            tracked.position,
            f"{self._token}{next(_serial):x} {'' if cursor is None else cursor}",
            "" if due is None else str(due),
            _iso(last_run) if last_run is not None and self._stores_last_run else "",
            tracked.route,
            " ".join(runs),
            tracked.message if runs else b"",
            encode(extras) if tracked.is_waiting or extras != _PLAIN else b"",
        )
        valid_until = at + (_VALID_MS if entry.deadline_ms is None else _VALID_WITH_DEADLINE_MS)
        return Firing(tracked, at, valid_until, advance, extras, decision.runs, cursor, due, last_run)


_PLAIN = Extras()


def _thin_out(tracked: Tracked, decision: Plan, extras: Extras) -> Plan:
    runs = decision.runs
    if tracked.entry.concurrency_policy != "Allow":
        extras.skipped = (len(runs) - 1, runs[-2])
        return decision._replace(runs=runs[-1:])
    # The rest waits for the next step, so that no script is long.
    runs = runs[: max(1, min(MAX_BATCH_MESSAGES, MAX_BATCH_BYTES // len(tracked.message)))]
    return decision._replace(runs=runs, cursor=runs[-1], last_run=runs[-1])


def _run(tracked: Tracked, slot: int) -> str:
    # A polled schedule may be due twice in a millisecond, so its position counts too.
    origin = f"{tracked.id} {tracked.uid} {slot} {tracked.position if tracked.is_polled else ''}"
    schedule = tracked.entry.schedule
    bucket_ms = 100 * schedule.period_ms if isinstance(schedule, IntervalSchedule) else _BUCKET_MS
    return f"{derived_task_id(origin, f'{tracked.id} {slot // bucket_ms}')} {slot}"


@lru_cache(maxsize=64)
def _iso(time: int) -> str:
    return to_iso(from_epoch_ms(time))
