"""The beat of BeatSchedule resources. It needs none of the user's code: definitions and routes come from Redis."""

import logging
from collections.abc import Sequence

from gisila.beat.leader import LeaderLoop
from gisila.beat.locks import ResourcesLock
from gisila.beat.source import Source
from gisila.beat.tracked import Loaded
from gisila.protocol.message import Message
from gisila.store import Store
from gisila.store.schedules.mirror import decode_entry
from gisila.store.schedules.schedules import read_rows, schedule_ids
from gisila.times import Duration

log = logging.getLogger("gisila.beat")


class MirroredBeat(LeaderLoop):
    def __init__(
        self,
        store: Store,
        *,
        tick_interval: Duration = 1,
        lock_ttl: Duration = 30,
        id: str | None = None,  # noqa: A002
        events: bool = False,
    ) -> None:
        """`stop` leaves the store open."""
        super().__init__(tick_interval, lock_ttl, id)
        self._source = _Resources(store, events)

    @property
    def source(self) -> Source:
        return self._source


class _Resources(Source):
    scope = "resources"

    def __init__(self, store: Store, events: bool) -> None:
        self.store = store
        self.lock = ResourcesLock(store)
        self.emits_events = events

    async def ids(self) -> Sequence[str]:
        return await self.store.run(schedule_ids("resources"))

    async def load(self, ids: Sequence[str], now: int) -> list[Loaded]:
        loaded = []
        for row in filter(None, await self.store.run(read_rows(ids, "beat"))):
            try:
                entry = decode_entry(row.id, row.details[1])
            except (TypeError, ValueError) as error:  # such as a zone that only a newer release knows
                log.error("%s cannot be read: %s", row.id, error)
                continue
            message = Message("", entry.task_name, list(entry.args), dict(entry.kwargs or {}))
            loaded.append(Loaded(row, entry, message, entry.queue or ""))
        return loaded
