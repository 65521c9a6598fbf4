"""The built-in task that ends a group."""

import asyncio

from gisila import outcomes
from gisila.app import GisilaQueue
from gisila.errors import StoreError
from gisila.message import Failure, Result, State
from gisila.outcomes import Claimed
from gisila.settlement import Settlement
from gisila.store import Store
from gisila.store.tasks.results import read_join
from gisila.worker.recorder import Recorder

_PARTS_LOST = Failure("GroupLost", "Redis no longer has the results of the group's members")


class Joins:
    """They take no slot and run no hook: all they do is read the store."""

    def __init__(self, app: GisilaQueue, store: Store, recorder: Recorder) -> None:
        self.running: dict[str, asyncio.Task[None]] = {}
        self._app = app
        self._store = store
        self._recorder = recorder

    def start(self, claimed: Claimed) -> None:
        self.running[claimed.message.id] = asyncio.create_task(self._join(claimed))

    def cancel(self) -> None:
        while self.running:
            self.running.popitem()[1].cancel()

    async def _join(self, claimed: Claimed) -> None:
        try:
            settlement = self._settle(
                claimed, await self._store.run(read_join(claimed.message.id, *claimed.message.args))
            )
        except StoreError:
            settlement = outcomes.returned(claimed)
        del self.running[claimed.message.id]
        self._recorder.ledger.add(settlement)

    def _settle(self, claimed: Claimed, parts: Result | list[bytes | None]) -> Settlement:
        if isinstance(parts, Result):
            return self._recorder.unsuccessful(claimed, parts.state, parts.error or _PARTS_LOST)
        if None in parts:
            return self._recorder.unsuccessful(claimed, State.FAILURE, _PARTS_LOST)
        value = b"[%b]" % b",".join(filter(None, parts))
        return self._recorder.succeeded(claimed, value, self._app.result_ttl_of(None))
