"""A beat's two replaceable parts: the lock that elects its leader, and the store of each entry's last run."""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypeVar, TypeVarTuple

from gisila.errors import ArgumentError, GisilaError
from gisila.names import DEFAULT_NAMESPACE
from gisila.store import Store
from gisila.store.connection.endpoint import Address, Endpoint
from gisila.store.schedules.beat import acquire_lock, get_last_run, release_lock, set_last_run
from gisila.store.schedules.state import Scope
from gisila.times import to_milliseconds

BACKEND_TIMEOUT_SECONDS = 15.0  # longer than a store's, whose error says more
T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


class InRedis:
    """The connection handling that the Redis lock and the Redis state store share."""

    namespace: str | None

    def __init__(
        self,
        url: str | Store | None = None,
        *,
        host: str = "127.0.0.1",
        port: int = 6379,
        options: Mapping[str, Any] | None = None,
        prefix: str = DEFAULT_NAMESPACE,
    ) -> None:
        """Give a URL, or a host and port with `options` out of db, username, password and tls.

        `prefix` is the namespace. An app's `store` will also do, and is left open.
        """
        if url is not None and (options or (host, port) != ("127.0.0.1", 6379)):
            raise ArgumentError("give either a URL, or a host, port and options")
        self._owns_store = not isinstance(url, Store)
        self.store = url if isinstance(url, Store) else Store.connect(url or _url(host, port, options), prefix)
        self.namespace = self.store.namespace

    def is_in(self, store: Store) -> bool:
        """Whether the scripts that run on `store` can reach these keys."""
        ours = self.store
        return (str(ours.endpoint), ours.namespace, ours.embedded) == (
            str(store.endpoint),
            store.namespace,
            store.embedded,
        )

    async def close(self) -> None:
        if self._owns_store:
            await self.store.close()


def _url(host: str, port: int, options: Mapping[str, Any] | None) -> str:
    if unknown := set(options or ()) - {"db", "username", "password", "tls"}:
        raise ArgumentError(f"the options are db, username, password and tls, not {', '.join(sorted(unknown))}")
    return Endpoint((Address(host, port),), **(options or {})).url


class BeatLock(ABC):
    """Elects the leader among beats. Only the holder of the lock fires entries."""

    namespace: str | None = None  # if set, `Beat` refuses an app with another

    @abstractmethod
    async def acquire(self, owner: str, ttl: timedelta) -> bool:
        """Takes the lock if it is free, or renews it if `owner` holds it. Returns whether `owner` holds it now."""

    @abstractmethod
    async def release(self, owner: str) -> None:
        """Does nothing unless `owner` holds it."""

    async def close(self) -> None:  # noqa: B027
        """Frees what the lock has opened. The beat calls this when it stops."""


class NoopBeatLock(BeatLock):
    """Always acquired: for a single beat."""

    async def acquire(self, owner: str, ttl: timedelta) -> bool:
        return True

    async def release(self, owner: str) -> None:
        pass


class RedisBeatLock(InRedis, BeatLock):
    """A lock in Redis, under the key `{namespace}:beat:lock`."""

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


class BeatStateStore(ABC):
    """Keeps the time at which each entry last fired.

    A store of your own is written after the run is enqueued, so a crash in between repeats that run.
    """

    namespace: str | None = None  # if set, `Beat` refuses an app with another

    @abstractmethod
    async def get_last_run(self, entry_name: str) -> datetime | None:
        """An aware datetime, or None if the entry has never fired."""

    @abstractmethod
    async def set_last_run(self, entry_name: str, at: datetime) -> None:
        """Records when the entry fired."""

    async def close(self) -> None:  # noqa: B027
        """Frees what the store has opened. The beat calls this when it stops."""


class NoopBeatStateStore(BeatStateStore):
    """Keeps nothing, so a new beat treats every entry as new."""

    async def get_last_run(self, entry_name: str) -> datetime | None:
        return None

    async def set_last_run(self, entry_name: str, at: datetime) -> None:
        pass


class RedisBeatStateStore(InRedis, BeatStateStore):
    """Keeps last runs in the hash `{namespace}:beat:lastrun`.

    In the app's own Redis, one script enqueues a run and records it.
    """

    async def get_last_run(self, entry_name: str) -> datetime | None:
        return await self.store.run(get_last_run(entry_name))

    async def set_last_run(self, entry_name: str, at: datetime) -> None:
        await self.store.run(set_last_run(entry_name, at))


def default_state_store(store: Store) -> BeatStateStore | None:
    return None if store.embedded else RedisBeatStateStore(store)


async def call_backend(method: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments) -> T:
    """Calls a user's own lock or state store, so that a mistake in it is named and cannot hang the beat."""
    name = getattr(method, "__qualname__", method)
    answer = method(*arguments)
    if not inspect.isawaitable(answer):
        raise TypeError(f"{name} must be defined with async def")
    try:
        async with asyncio.timeout(BACKEND_TIMEOUT_SECONDS) as limit:
            return await answer
    except TimeoutError:
        if limit.expired():
            raise GisilaError(f"{name} did not return within {BACKEND_TIMEOUT_SECONDS:g} s") from None
        raise
