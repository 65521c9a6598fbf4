"""What has happened since the last exchange with the store."""

from collections import deque
from collections.abc import Callable

from msgspec import Raw

from gisila.message import Event, encode
from gisila.settlement import Settlement
from gisila.store.workers.exchange import MAX_EXCHANGE, Finished, Success

_MAX_BYTES = 4 << 20  # one large result may exceed it, and then travels almost alone
_MAX_SETTLEMENTS = 250
_MAX_RUNS = 200  # keeps the command under the 4,000 arguments that some managed services allow


class Ledger:
    def __init__(self, wake: Callable[[], None] = lambda: None) -> None:
        self.is_empty = True
        self._wake = wake
        self._successes: dict[tuple[str, int], Success] = {}
        self._settlements: deque[Settlement] = deque()
        self._events: list[Event] = []

    def add_success(self, queue: str, task_id: str, ttl: int, record: bytes) -> None:
        successes = self._successes.get((queue, ttl))
        if successes is None:
            successes = self._successes[queue, ttl] = Success(queue, ttl, [], [])
            self._changed()
        successes.ids.append(task_id)
        if ttl:
            successes.records.append(record)

    def add(self, settlement: Settlement) -> None:
        self._settlements.append(settlement)
        self._changed()

    def add_event(self, event: Event) -> None:
        self._events.append(event)
        self._changed()

    def ids(self) -> set[str]:
        return {each.id for each in self._settlements}.union(*(each.ids for each in self._successes.values()))

    def take(self) -> Finished:
        """As much as one exchange carries."""
        if self.is_empty:
            return Finished()
        successes, room, room_in_bytes = [], MAX_EXCHANGE, _MAX_BYTES
        for key in list(self._successes)[:_MAX_RUNS]:
            queue, ttl, ids, records = taken = self._successes.pop(key)
            count, size = min(len(ids), room), sum(map(len, records))
            while size > room_in_bytes and count > 1:
                count //= 2
                size = sum(map(len, records[:count]))
            if count < len(ids):
                self._successes[key] = Success(queue, ttl, ids[count:], records[count:])
                del ids[count:], records[count:]
            successes.append(taken)
            room, room_in_bytes = room - count, room_in_bytes - size
            if not room or room_in_bytes <= 0:
                break
        settlements: list[Raw] = []
        while self._settlements and len(settlements) < _MAX_SETTLEMENTS and (room_in_bytes > 0 or not settlements):
            settlement = self._settlements.popleft()
            settlements.append(Raw(encode(settlement)))
            # However short it is itself, it may end a stored chain that is as large as any message.
            room_in_bytes -= _MAX_BYTES if settlement.sequel else len(settlements[-1])
        events, self._events = self._events, []
        self.is_empty = not (self._successes or self._settlements)
        return Finished(successes, settlements, events)

    def clear(self) -> None:
        while not self.is_empty:
            self.take()

    def _changed(self) -> None:
        if self.is_empty:
            self.is_empty = False
            self._wake()
