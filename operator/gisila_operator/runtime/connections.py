"""The operator's connection to each GisilaQueue's Redis."""

from collections.abc import Callable
from typing import NamedTuple

from gisila.errors import MigrationNeeded, NewerFormat, StoreDenied, StoreError
from gisila.store import Store
from gisila_operator.kinds import Ref
from gisila_operator.runtime.conditions import Verdict, stalled, waiting

PATIENCE = 2.0  # seconds; a reconciler that gives up is run again
MIGRATION_NEEDED = "MigrationNeeded"


class Link(NamedTuple):
    store: Store
    claimant: str  # how Redis knows this queue as the namespace's owner


class Links:
    """A queue has a link once it owns its Redis namespace, and keeps it through outages."""

    def __init__(self, on_change: Callable[[Ref], None]) -> None:
        self._on_change = on_change
        self._links: dict[Ref, Link] = {}
        self._problems: dict[Ref, Verdict] = {}

    def get(self, queue: Ref) -> Link | None:
        return self._links.get(queue)

    def problem(self, queue: Ref) -> Verdict | None:
        """Why there is no link. None also while that has not been found out."""
        return self._problems.get(queue)

    async def put(self, queue: Ref, link: Link) -> None:
        if self._links.get(queue) != link:
            former = self._links.get(queue)
            self._links[queue] = link
            self._problems.pop(queue, None)
            self._on_change(queue)
            if former:
                await former.store.close()

    def explain_absence(self, queue: Ref, problem: Verdict) -> None:
        if queue not in self._links and self._problems.get(queue) != problem:
            self._problems[queue] = problem
            self._on_change(queue)

    async def remove(self, queue: Ref) -> None:
        self._problems.pop(queue, None)
        if link := self._links.pop(queue, None):
            self._on_change(queue)
            await link.store.close()

    async def close(self) -> None:
        for queue in list(self._links):
            await self.remove(queue)


def judge_store_error(error: StoreError) -> Verdict:
    if isinstance(error, StoreDenied):
        return waiting("RedisDenied", str(error))  # as while a password is being rotated
    if isinstance(error, MigrationNeeded):
        return stalled(MIGRATION_NEEDED, str(error))
    if isinstance(error, NewerFormat):
        return stalled("NewerFormat", str(error))
    return waiting("RedisUnavailable", str(error))
