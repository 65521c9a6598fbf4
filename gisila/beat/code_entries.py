"""The schedules of a `Beat`: defined in code, and made known to Redis by whichever beat leads."""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime, timedelta

from gisila.beat.firing import Firing
from gisila.beat.locks import BeatLock, NoopBeatLock, default_lock
from gisila.beat.own_code import call_own
from gisila.beat.source import Source
from gisila.beat.state_stores import BeatStateStore, NoopBeatStateStore, RedisBeatStateStore, default_state_store
from gisila.beat.tracked import Loaded
from gisila.client.base import Client
from gisila.names import DEFAULT_QUEUE
from gisila.schedules.entry import BeatEntry
from gisila.store.schedules.beat import register_entries, unregister_others
from gisila.store.schedules.schedules import read_rows, schedule_ids
from gisila.store.schedules.state import Summary
from gisila.times import from_epoch_ms, to_epoch_ms, to_utc

_NAMED_IN_LOG = 10
log = logging.getLogger("gisila.beat")


class CodeEntries(Source):
    scope = "code"
    fallback_queue = DEFAULT_QUEUE

    def __init__(
        self,
        app: Client,
        entries: Mapping[str, BeatEntry],
        lock: BeatLock | None,
        state_store: BeatStateStore | None,
        keep_lock: Callable[[], Awaitable[None]],
    ) -> None:
        self.store = store = app.store
        state_store = (default_state_store(store) or NoopBeatStateStore()) if state_store is None else state_store
        self.lock = (default_lock(store) or NoopBeatLock()) if lock is None else lock
        self.state_store = state_store
        self.emits_events = app.emits_events
        self.stores_last_run = type(state_store) is not NoopBeatStateStore
        self._has_state_in_store = type(state_store) is RedisBeatStateStore and state_store.is_in(store)
        self.tick_time: datetime | None = None
        self._app = app
        self._entries = entries
        self._keep_lock = keep_lock  # a call to the state store for each entry can outlast the lock
        self._registered: set[str] = set()

    async def begin(self, now: int) -> None:
        await self._register(list(self._entries), now)
        if self.has_lock_in_store:  # under any other lock, another beat may have other entries
            await self.store.run(unregister_others(self._entries))

    async def ids(self) -> Sequence[str]:
        return list(self._entries)

    async def load(self, ids: Sequence[str], now: int) -> list[Loaded]:
        names = [name for name in ids if name in self._entries]
        rows = await self.store.run(read_rows(names, "beat"))
        unknown = [name for name, row in zip(names, rows, strict=True) if not row or name not in self._registered]
        if unknown:
            await self._register(unknown, now)
            rows = await self.store.run(read_rows(names, "beat"))
        loaded = []
        for row in filter(None, rows):
            entry = self._entries[row.id]
            if self._has_state_in_store and row.last_run:
                entry.last_run = max(row.last_run, entry.last_run or row.last_run)
            try:
                message = self._app.build_message(entry.task_name, entry.args, entry.kwargs)
            except Exception as error:
                log.error("%s cannot be sent: %s", entry.name, error)
                continue
            loaded.append(Loaded(row, entry, message, self._app.route(entry.task_name, entry.queue)))
        return loaded

    async def fired(self, firings: Sequence[Firing]) -> None:
        for firing in firings:
            if firing.last_run is None:
                continue
            entry = firing.tracked.entry
            entry.last_run = self._moment(firing.last_run)
            if not self._has_state_in_store:
                try:
                    await call_own(self.state_store.set_last_run, entry.name, entry.last_run)
                except Exception:
                    log.exception("%s was enqueued, but its state store did not take the time", entry.name)
                await self._keep_lock()

    async def check_standby(self) -> None:
        if not self.has_lock_in_store:
            return
        known = set(await self.store.run(schedule_ids("code")))
        if unknown := [name for name in self._entries if name not in known]:
            names = ", ".join(unknown[:_NAMED_IN_LOG]) + (", ..." if unknown[_NAMED_IN_LOG:] else "")
            log.warning("nothing fires %s: the leading beat has other entries, and a namespace has one leader", names)

    async def _register(self, names: Sequence[str], now: int) -> None:
        disputed = set() if self._has_state_in_store else await self._read_state_store(names)
        summaries: dict[bool, dict[str, Summary]] = {False: {}, True: {}}
        for entry in map(self._entries.__getitem__, names):
            queue = self._app.route(entry.task_name, entry.queue) or None
            summaries[entry.name in disputed][entry.name] = Summary.of(entry, queue)
        for is_disputed, group in summaries.items():
            await self.store.run(register_entries(group, forget_cursors=is_disputed, now=now))
        self._registered.update(names)

    async def _read_state_store(self, names: Sequence[str]) -> set[str]:
        """Gives the entries whose last run Redis remembers otherwise. For those, the state store decides.

        The others keep their place in Redis, which also knows the slots that were missed, skipped or are still owed.
        """
        disputed = set()
        for name, row in zip(names, await self.store.run(read_rows(names, "beat")), strict=True):
            entry = self._entries[name]
            if stored := await call_own(self.state_store.get_last_run, name):
                stored = to_utc(stored, f"the last run of {name} in the state store")
                entry.last_run = max(stored, entry.last_run or stored)
            if not (self.stores_last_run and row and _is_same_run(row.last_run, entry.last_run)):
                disputed.add(name)
            await self._keep_lock()
        return disputed

    def _moment(self, time: int) -> datetime:
        """A run at the time that `tick` was given keeps that time's microseconds."""
        given = self.tick_time
        return to_utc(given) if given and to_epoch_ms(given) == time else from_epoch_ms(time)


def _is_same_run(one: datetime | None, other: datetime | None) -> bool:
    """A database may keep only whole seconds."""
    return abs(one - other) < timedelta(seconds=1) if one and other else one is other
