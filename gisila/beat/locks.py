"""Leader election among beats."""

from abc import ABC, abstractmethod
from datetime import timedelta

from gisila.beat.in_redis import InRedis
from gisila.store import Store
from gisila.store.schedules.beat import acquire_lock, release_lock
from gisila.store.schedules.state import Scope
from gisila.times import to_milliseconds


class BeatLock(ABC):
    """Only its holder fires entries."""

    namespace: str | None = None  # if set, `Beat` refuses an app with another

    @abstractmethod
    async def acquire(self, owner: str, ttl: timedelta) -> bool:
        """Takes the lock if it is free, or renews it if `owner` holds it. Gives whether `owner` holds it now."""

    @abstractmethod
    async def release(self, owner: str) -> None:
        """Does nothing unless `owner` holds it."""

    async def close(self) -> None:  # noqa: B027
        pass


class NoopBeatLock(BeatLock):
    """Always acquired: for a single beat."""

    async def acquire(self, owner: str, ttl: timedelta) -> bool:
        return True

    async def release(self, owner: str) -> None:
        pass


class RedisBeatLock(InRedis, BeatLock):
    """The key `{namespace}:beat:lock`."""

    scope: Scope = "code"

    async def acquire(self, owner: str, ttl: timedelta) -> bool:
        return await self.store.run(acquire_lock(self.scope, owner, max(1, to_milliseconds(ttl))))

    async def release(self, owner: str) -> None:
        await self.store.run(release_lock(self.scope, owner))


class ResourcesLock(RedisBeatLock):
    """Mirrored schedules elect a leader of their own, so that neither kind of beat silences the other."""

    scope = "resources"


def default_lock(store: Store) -> BeatLock | None:
    return None if store.embedded else RedisBeatLock(store)
