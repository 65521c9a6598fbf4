"""The operator's connection to each GisilaQueue's Redis."""

from collections.abc import Callable
from typing import NamedTuple

from gisila.errors import MigrationNeeded, NewerFormat, StoreDenied, StoreError
from gisila.store import Store
from gisila_operator.kinds import Ref
from gisila_operator.runtime.conditions import Readiness, stalled, waiting

REDIS_TIMEOUT = 2.0  # seconds; a reconciler that gives up is run again
MIGRATION_NEEDED = "MigrationNeeded"


class RedisConnection(NamedTuple):
    store: Store
    claimant: str  # how Redis knows this queue as the namespace's owner


class RedisConnections:
    """A GisilaQueue has a connection once it owns its Redis namespace, and keeps it through outages."""

    def __init__(self, on_change: Callable[[Ref], None]) -> None:
        self._on_change = on_change
        self._connections: dict[Ref, RedisConnection] = {}
        self._problems: dict[Ref, Readiness] = {}

    def get(self, queue: Ref) -> RedisConnection | None:
        return self._connections.get(queue)

    def problem(self, queue: Ref) -> Readiness | None:
        """Why there is no connection. None also while that has not been found out."""
        return self._problems.get(queue)

    async def put(self, queue: Ref, connection: RedisConnection) -> None:
        if self._connections.get(queue) != connection:
            former = self._connections.get(queue)
            self._connections[queue] = connection
            self._problems.pop(queue, None)
            self._on_change(queue)
            if former:
                await former.store.close()

    def explain_absence(self, queue: Ref, problem: Readiness) -> None:
        if queue not in self._connections and self._problems.get(queue) != problem:
            self._problems[queue] = problem
            self._on_change(queue)

    async def remove(self, queue: Ref) -> None:
        self._problems.pop(queue, None)
        if connection := self._connections.pop(queue, None):
            self._on_change(queue)
            await connection.store.close()

    async def close(self) -> None:
        for queue in list(self._connections):
            await self.remove(queue)


def judge_store_error(error: StoreError) -> Readiness:
    if isinstance(error, StoreDenied):
        return waiting("RedisDenied", str(error))  # as while a password is being rotated
    if isinstance(error, MigrationNeeded):
        return stalled(MIGRATION_NEEDED, str(error))
    if isinstance(error, NewerFormat):
        return stalled("NewerFormat", str(error))
    return waiting("RedisUnavailable", str(error))
