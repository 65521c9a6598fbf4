"""An app's store, with the state that each event loop keeps for it."""

from gisila.client.inbox import Inbox
from gisila.client.outbox import Outbox
from gisila.loops import PerLoop
from gisila.store import Store


class Connection:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.outboxes = PerLoop(lambda: Outbox(store))
        self.inboxes = PerLoop(lambda: Inbox(store))
