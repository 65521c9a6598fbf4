"""Where a beat's schedules come from, and what guards them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from gisila.beat.firing import Firing
from gisila.beat.locks import BeatLock, RedisBeatLock, ResourcesLock
from gisila.beat.tracked import Loaded
from gisila.store import Store
from gisila.store.schedules.state import Scope


class Source(ABC):
    store: Store
    lock: BeatLock
    scope: Scope
    stores_last_run = True  # in the script that fires
    fallback_queue = ""  # for a task with no known route; with none, its runs wait
    emits_events = False

    @property
    def has_lock_in_store(self) -> bool:
        """Whether the script that fires can check the lock. A user's subclass may keep it anywhere."""
        lock = self.lock
        return (
            isinstance(lock, RedisBeatLock) and type(lock) in (RedisBeatLock, ResourcesLock) and lock.is_in(self.store)
        )

    async def begin(self, now: int) -> None:  # noqa: B027
        """Runs when this beat starts to lead, and when Redis has come back empty."""

    async def check_standby(self) -> None:  # noqa: B027
        """Runs once when another beat has led for a while."""

    @abstractmethod
    async def ids(self) -> Sequence[str]: ...

    @abstractmethod
    async def load(self, ids: Sequence[str], now: int) -> list[Loaded]:
        """Leaves out those that are gone, or that cannot be fired."""

    async def fired(self, firings: Sequence[Firing]) -> None:  # noqa: B027
        """These steps have been taken, and their runs enqueued."""
