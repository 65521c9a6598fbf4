"""Where a `Beat` keeps the time at which each entry last fired."""

from abc import ABC, abstractmethod
from datetime import datetime

from gisila.beat.in_redis import InRedis
from gisila.store import Store
from gisila.store.schedules.beat import get_last_run, set_last_run


class BeatStateStore(ABC):
    """A store of your own is written after the run is enqueued, so a crash in between repeats that run."""

    namespace: str | None = None  # if set, `Beat` refuses an app with another

    @abstractmethod
    async def get_last_run(self, entry_name: str) -> datetime | None:
        """An aware datetime, or None if the entry has never fired."""

    @abstractmethod
    async def set_last_run(self, entry_name: str, at: datetime) -> None: ...

    async def close(self) -> None:  # noqa: B027
        pass


class NoopBeatStateStore(BeatStateStore):
    """Keeps nothing, so a new beat treats every entry as new."""

    async def get_last_run(self, entry_name: str) -> datetime | None:
        return None

    async def set_last_run(self, entry_name: str, at: datetime) -> None:
        pass


class RedisBeatStateStore(InRedis, BeatStateStore):
    """The hash `{namespace}:beat:lastrun`. In the app's own Redis, it changes together with the enqueue."""

    async def get_last_run(self, entry_name: str) -> datetime | None:
        return await self.store.run(get_last_run(entry_name))

    async def set_last_run(self, entry_name: str, at: datetime) -> None:
        await self.store.run(set_last_run(entry_name, at))


def default_state_store(store: Store) -> BeatStateStore | None:
    return None if store.embedded else RedisBeatStateStore(store)
