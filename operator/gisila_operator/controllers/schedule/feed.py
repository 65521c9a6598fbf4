"""A copy of what one Redis namespace holds about its mirrored schedules."""

import time

from gisila.store import Store
from gisila.store.schedules.schedules import ChangeCursor, schedule_changes
from gisila.store.schedules.state import ScheduleState


class Feed:
    def __init__(self, reread_period: float) -> None:
        self.states: dict[str, ScheduleState] = {}
        self.lost: dict[str, ScheduleState] = {}  # as they were before Redis lost them
        self._reread_period = reread_period
        self._store: Store | None = None
        self._cursor: ChangeCursor | None = None
        self._reread_at = 0.0

    def distrust(self) -> None:
        """After an outage: a replica that took over may lack the last writes, and cannot announce that."""
        self._reread_at = 0.0

    async def read(self, store: Store) -> tuple[set[str], bool]:
        """The names whose state changed, and whether everything was read. It costs one small call when nothing did."""
        # Redis announces changes, but not what someone deletes by hand.
        is_due = store is not self._store or time.monotonic() > self._reread_at
        changes = await store.run(schedule_changes(None if is_due else self._cursor))
        fresh = {state.name: state for state in changes.states if state.is_resource}
        changed = {name for name, state in fresh.items() if self.states.get(name) != state}
        is_complete = is_due or changes.emptied
        if is_complete:
            self.lost = {name: state for name, state in self.states.items() if name not in fresh}
            self.states = {}
            self._reread_at = time.monotonic() + self._reread_period
        self.states |= fresh
        self._store, self._cursor = store, changes.cursor
        return changed, is_complete
