"""An app's store, with the state that each event loop keeps for it."""

import asyncio

from gisila.client.inbox import Inbox
from gisila.client.outbox import Outbox
from gisila.store import Store
from gisila.store.loops import PerLoop


class Connection:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.inboxes = PerLoop(lambda: Inbox(store))
        self._outboxes = PerLoop(dict[int | None, Outbox])

    def outbox(self, loop: asyncio.AbstractEventLoop, depth: int | None) -> Outbox:
        """For the calls of handlers at that depth, or with None for all others."""
        outboxes = self._outboxes.get(loop)
        if depth not in outboxes:
            for idle in [each for each, outbox in outboxes.items() if each and outbox.is_idle]:
                del outboxes[idle]
            outboxes[depth] = Outbox(self.store, depth)
        return outboxes[depth]

    async def flush(self) -> None:
        for outbox in list(self._outboxes.get(asyncio.get_running_loop()).values()):
            await outbox.drain()
