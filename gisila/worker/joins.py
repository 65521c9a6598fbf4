"""The built-in task that ends a group."""

import asyncio

from gisila import outcomes
from gisila.app import GisilaQueue
from gisila.errors import StoreError
from gisila.message import Failure
from gisila.outcomes import Claimed
from gisila.store import Store
from gisila.store.tasks.results import read_group
from gisila.worker.recorder import Recorder
from gisila.workflow import MAX_GROUP_BYTES

_PARTS_LOST = Failure("GroupLost", "Redis no longer has the results of the group's members")
_TOO_LARGE = Failure(
    "GroupTooLarge", f"the results of its members take over {MAX_GROUP_BYTES >> 20} MiB: return references instead"
)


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
        message, recorder = claimed.message, self._recorder
        try:
            parts = await self._store.run(read_group(message.id, message.size or 0))
        except StoreError:
            recorder.acks.add(outcomes.returned(claimed))
        else:
            if parts is None or None in parts:
                recorder.failed(claimed, "failed", _TOO_LARGE if parts is None else _PARTS_LOST)
            else:
                recorder.succeeded(claimed, b"[%b]" % b",".join(filter(None, parts)), self._app.result_ttl_of(None))
        del self.running[message.id]
