"""The built-in task that ends a group by collecting its members' results."""

import asyncio

from gisila.client.base import Client
from gisila.errors import StoreError
from gisila.protocol import transitions
from gisila.protocol.message import Failure
from gisila.protocol.transitions import Claimed
from gisila.protocol.workflow import MAX_GROUP_BYTES
from gisila.store import Store
from gisila.store.tasks.results import read_group
from gisila.worker.completer import Completer

_PARTS_LOST = Failure("GroupLost", "Redis no longer has the results of the group's members")
_TOO_LARGE = Failure(
    "GroupTooLarge", f"the results of its members take over {MAX_GROUP_BYTES >> 20} MiB: return references instead"
)


class Joins:
    """The joins that are under way. A join only reads the store, so it takes no slot and runs no hook."""

    def __init__(self, app: Client, store: Store, completer: Completer) -> None:
        self.running: dict[str, asyncio.Task[None]] = {}
        self._app = app
        self._store = store
        self._completer = completer

    def start(self, claimed: Claimed) -> None:
        self.running[claimed.message.id] = asyncio.create_task(self._join(claimed))

    def cancel(self) -> None:
        while self.running:
            self.running.popitem()[1].cancel()

    async def _join(self, claimed: Claimed) -> None:
        message, completer = claimed.message, self._completer
        try:
            parts = await self._store.run(read_group(message.id, message.size or 0))
        except StoreError:
            completer.acks.add(transitions.returned(claimed))
        else:
            if parts is None or None in parts:
                completer.failed(claimed, "failed", _TOO_LARGE if parts is None else _PARTS_LOST)
            else:
                completer.succeeded(claimed, b"[%b]" % b",".join(filter(None, parts)), self._app.result_ttl_of(None))
        del self.running[message.id]
