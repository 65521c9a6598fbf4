"""What has happened since the last exchange with the store."""

from collections.abc import Callable

from gisila.message import Event
from gisila.settlement import Settlement
from gisila.store.exchange import MAX_EXCHANGE, Finished, Success

_MAX_SETTLEMENTS = 250
_MAX_RUNS = 200  # keeps the command under the 4,000 arguments that some managed services allow


class Ledger:
    def __init__(self, wake: Callable[[], None]) -> None:
        self.is_empty = True
        self._wake = wake
        self._successes: dict[tuple[str, int], Success] = {}
        self._settlements: list[Settlement] = []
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
        successes, room = [], MAX_EXCHANGE
        for key in list(self._successes)[:_MAX_RUNS]:
            queue, ttl, ids, records = taken = self._successes.pop(key)
            if len(ids) > room:
                self._successes[key] = Success(queue, ttl, ids[room:], records[room:])
                del ids[room:], records[room:]
            if ids:
                successes.append(taken)
                room -= len(ids)
        settlements, self._settlements = self._settlements[:_MAX_SETTLEMENTS], self._settlements[_MAX_SETTLEMENTS:]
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
