"""The leader's schedules, in the order in which they need it. Redis has the last word on each of them."""

import itertools
import math
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush

from gisila.beat.firing import Firing
from gisila.beat.tracked import Tracked
from gisila.store.schedules.schedules import BATCH
from gisila.store.tasks.enqueue import MAX_BATCH_BYTES


class Agenda:
    """A schedule is unread, then waits to be prepared, then has a step ready, and so on; or it waits for a route."""

    def __init__(self) -> None:
        self.unread: dict[str, None] = {}
        self._tracked: dict[str, Tracked] = {}
        self._idle_polled: dict[str, Tracked] = {}
        self._unrouted: defaultdict[str, list[Tracked]] = defaultdict(list)
        # What is in these counts only while `_tracked` holds that very object.
        self._planned: list[tuple[int, int, Tracked]] = []
        self._ready: defaultdict[int, deque[Firing]] = defaultdict(deque)
        self._times: list[int] = []  # a heap of the keys of `_ready`
        self._order = itertools.count()

    @property
    def next_to_prepare(self) -> float:
        return self._planned[0][0] if self._planned else math.inf

    @property
    def next_to_send(self) -> float:
        return self._times[0] if self._times else math.inf

    @property
    def unrouted_tasks(self) -> Iterable[str]:
        return self._unrouted.keys()

    @property
    def has_polled(self) -> bool:
        return bool(self._idle_polled)

    def reread(self, ids: Iterable[str]) -> None:
        for schedule_id in ids:
            self._tracked.pop(schedule_id, None)
            self._idle_polled.pop(schedule_id, None)
            self.unread[schedule_id] = None
        if len(self._planned) + sum(map(len, self._unrouted.values())) > 2 * len(self._tracked) + BATCH:
            self._drop_outdated()

    def add(self, tracked: Tracked) -> None:
        due = tracked.first_due()
        self._tracked[tracked.id] = tracked
        self.plan(tracked, due)

    def plan(self, tracked: Tracked, due: int | None) -> None:
        if due is not None:
            heappush(self._planned, (due, next(self._order), tracked))
        elif tracked.is_polled and not tracked.is_held:
            self._idle_polled[tracked.id] = tracked

    def poll(self) -> None:
        """Has each schedule that only its `is_due` knows asked once."""
        while self._idle_polled:
            self.plan(self._idle_polled.popitem()[1], 0)

    def wait_for_route(self, tracked: Tracked) -> None:
        self._unrouted[tracked.entry.task_name].append(tracked)

    def routed(self, tasks: Iterable[str]) -> None:
        for task in tasks:
            for tracked in self._unrouted.pop(task, ()):
                self.plan(tracked, 0)

    def take_planned(self, until: int) -> Iterator[tuple[int, Tracked]]:
        while self._planned and self._planned[0][0] <= until:
            due, _, tracked = heappop(self._planned)
            if self._is_current(tracked):
                yield due, tracked

    def make_ready(self, firing: Firing) -> None:
        if firing.at not in self._ready:
            heappush(self._times, firing.at)
        self._ready[firing.at].append(firing)

    def take_batch(self, now: int) -> list[Firing]:
        batch: list[Firing] = []
        size = 0
        while self._times and self._times[0] <= now:
            firings = self._ready[self._times[0]]
            while firings:
                if len(batch) >= BATCH or size >= MAX_BATCH_BYTES:
                    return batch
                firing = firings.popleft()
                if self._is_current(firing.tracked):
                    batch.append(firing)
                    size += len(firing.advance.message) * len(firing.runs)
            del self._ready[heappop(self._times)]
        return batch

    def _is_current(self, tracked: Tracked) -> bool:
        return self._tracked.get(tracked.id) is tracked

    def _drop_outdated(self) -> None:
        self._planned[:] = [item for item in self._planned if self._is_current(item[2])]
        heapify(self._planned)
        for task, waiting in list(self._unrouted.items()):
            waiting[:] = filter(self._is_current, waiting)
            if not waiting:
                del self._unrouted[task]
