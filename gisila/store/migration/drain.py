"""Waits for the tasks that format 1's workers are running, while they start no others."""

import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from gisila.store.migration.format1 import Activity, RunningTask
from gisila.store.request import Op, Script

FIRST_HOLD = 5.0
_RETIRED_FOR = 5000  # so workers claim again soon after a migration was killed
_POLL = 0.1
_LONGEST_SILENCE = 1.0
_LAST_REPORT = 1.5  # a worker adds its runs to the stats and the history once a second
_DRAIN = Script("migration/drain", checks_format=False)


class Running(NamedTuple):
    tasks: int
    longest: RunningTask | None  # as of its worker's last heartbeat
    may_claim: bool


def drain(longest_backlog: int, on_progress: Callable[[Running], None]) -> Op[int | None]:
    """Gives None once format 1's processes are shut out, or else the backlog, if it has grown past that length.

    A running task may wait for the result of one that is still queued, and format 1 does not say who waits. So while
    anyone does, the workers are let go from time to time. Each hold is twice as long as the last, so that one of them
    outlasts the longest task.
    """
    connected_since = answered_at = busy_at = time.monotonic()
    hold, may_claim, wait = FIRST_HOLD, False, 0.0
    changes_at = answered_at + hold
    while True:
        connected_for = int((answered_at - connected_since) * 1000)
        retired_for, have_reported = 0 if may_claim else _RETIRED_FOR, answered_at - busy_at >= _LAST_REPORT
        outcome, *details = yield _DRAIN(
            retired_for, connected_for, longest_backlog, int(have_reported), wakeups=["migration"], wait=wait
        )
        if outcome != b"running":
            return int(details[0]) if details else None
        count, anyone_waits, activities = details
        now, wait = time.monotonic(), _POLL
        if now - answered_at > _LONGEST_SILENCE:
            connected_since = now
        answered_at, busy_at = now, now if count else busy_at
        is_help_needed = count and anyone_waits
        if may_claim and (now >= changes_at or not is_help_needed):
            hold *= 2
            may_claim, changes_at = False, now + hold
        elif not may_claim and now >= changes_at and is_help_needed:
            may_claim, changes_at = True, now + hold / 2
        tasks = [task for text in activities for task in msgspec.json.decode(text, type=Activity).running]
        if count:
            on_progress(Running(count, max(tasks, key=lambda task: task.seconds, default=None), may_claim))
