"""The work of a beat for as long as it leads: read schedules, prepare their steps, and send each when it is due."""

import asyncio
import itertools
import logging
import math
import time
from collections.abc import Sequence

from gisila.beat.agenda import Agenda
from gisila.beat.firing import Firing, FiringPlanner
from gisila.beat.report import Report
from gisila.beat.source import Source
from gisila.beat.tracked import Tracked
from gisila.store.schedules.beat import Fired, FireOptions, Pulse, fire, take_pulse
from gisila.store.schedules.state import scope_of

_READ_AT_ONCE = 200
_BATCHES_PER_LANE = 16  # then the lock gets its turn
_PREPARE_SECONDS = 0.003  # at a stretch; a step that falls due meanwhile waits this long
log = logging.getLogger("gisila.beat")


class Deposed(Exception):
    """Redis says that this beat no longer holds the lock."""


class Scheduler:
    def __init__(self, source: Source, lock_owner: str) -> None:
        """`lock_owner` is empty if the lock is kept where the fire script cannot check it."""
        self.agenda = Agenda()
        self.fixed_time: int | None = None  # replaces Redis's clock
        self.ticked_at = 0
        self._source = source
        self._lock_owner = lock_owner
        self._planner = FiringPlanner(stores_last_run=source.stores_last_run)
        self._report = Report(source.scope)
        self._pulse: Pulse | None = None
        self._clock_offset = 0.0

    def now(self) -> int:
        """Redis's time, or a little less."""
        if self.fixed_time is not None:
            return self.fixed_time
        clock = self._source.store.clock
        return clock() if clock else int(self._clock_offset + time.monotonic() * 1000)

    def next_due(self, tick_ms: int) -> int | None:
        next_poll = self.ticked_at + tick_ms if self.agenda.has_polled else math.inf
        due = min(self.agenda.next_to_send, self.agenda.next_to_prepare, next_poll)
        return None if due == math.inf else max(int(due), self.ticked_at + 1)

    async def look(self) -> None:
        """Learns what others have changed."""
        last, scope = self._pulse, self._source.scope
        pulse = await self._take_pulse(last.stamp if last else None)
        if last and pulse.era == last.era:
            self.agenda.reread(each for each in pulse.edited if scope_of(each) == scope)
            self.agenda.routed(pulse.routed)
        else:
            self._pulse, self.agenda = None, Agenda()
            await self._source.begin(self.now())
            pulse = await self._take_pulse(None)
            self.agenda.reread(await self._source.ids())
        self._pulse = pulse

    async def work(self, ahead_ms: int) -> bool:
        """Does a little of each kind of work, so that none starves. Gives False if there was none."""
        now, agenda = self.now(), self.agenda
        if min(agenda.next_to_send, agenda.next_to_prepare - ahead_ms) > now and not agenda.unread:
            return False
        if agenda.next_to_send <= now:
            await self._send_due(now)
        if self.agenda.unread:
            await self._read()
        self._prepare(ahead_ms)
        return True

    async def read_all(self) -> None:
        while self.agenda.unread:
            await self._read()

    async def _take_pulse(self, since: int | None) -> Pulse:
        pulse = await self._source.store.run(take_pulse(self._source.scope, since, self.agenda.unrouted_tasks))
        self._set_clock(pulse.now)
        return pulse

    def _set_clock(self, now: int) -> None:
        self._clock_offset = now - time.monotonic() * 1000

    async def _read(self) -> None:
        assert self._pulse
        ids = list(itertools.islice(self.agenda.unread, _READ_AT_ONCE))
        for loaded in await self._source.load(ids, self.now()):
            try:
                self.agenda.add(Tracked(loaded, self._source.store.namespace, self._pulse.resumed))
            except Exception:
                log.exception("%s cannot be scheduled", loaded.row.id)
        for schedule_id in ids:
            del self.agenda.unread[schedule_id]

    def _prepare(self, ahead_ms: int) -> None:
        now, stop = self.now(), time.perf_counter() + _PREPARE_SECONDS
        for due, tracked in self.agenda.take_planned(now + ahead_ms):
            try:
                firing = self._planner.prepare(tracked, max(due, now))
                tracked.error = None
            except Exception as error:
                if type(error) is not tracked.error:  # or a broken `is_due` would log a traceback on every tick
                    log.exception("%s could not be evaluated", tracked.id)
                firing, tracked.error = None, type(error)
            if firing:
                self.agenda.make_ready(firing)
            else:
                self.agenda.plan(tracked, None)
            if time.perf_counter() > stop:
                break

    async def _send_due(self, now: int) -> None:
        answers: list[tuple[list[Firing], Fired]] = []
        try:
            await self._send_batches(now, answers, 1)
            if self.agenda.next_to_send <= now:
                # A burst: Redis runs one batch while the next is packed, and the bookkeeping comes last.
                lanes = [self._send_batches(now, answers, _BATCHES_PER_LANE) for _ in range(2)]
                for error in filter(None, await asyncio.gather(*lanes, return_exceptions=True)):
                    raise error
        finally:
            for batch, fired in answers:
                if fired.status == "done":
                    await self._advance(batch, fired)
                else:
                    self._put_back(batch, fired)
        statuses = {fired.status for _, fired in answers}
        if "deposed" in statuses:
            raise Deposed
        if "outdated" in statuses:
            await self.look()

    async def _send_batches(self, now: int, answers: list[tuple[list[Firing], Fired]], limit: int) -> None:
        assert self._pulse
        source, era = self._source, self._pulse.era
        for _ in range(limit):
            if not (batch := self.agenda.take_batch(now)):
                return
            span = batch[-1].at, min(firing.valid_until for firing in batch)
            options = FireOptions(
                source.scope, self._lock_owner, era, *span, source.fallback_queue, int(source.emits_events)
            )
            try:
                fired = await source.store.run(fire(options, [firing.advance for firing in batch], self.fixed_time))
            except BaseException:
                self._put_back(batch, None)  # Redis will know a step that it has already taken
                raise
            if fired.status != "done":
                self._set_clock(fired.now)
            answers.append((batch, fired))

    def _put_back(self, batch: Sequence[Firing], refusal: Fired | None) -> None:
        for firing in batch:
            if refusal and refusal.status == "late":
                self.agenda.plan(firing.tracked, firing.at)
            else:
                self.agenda.make_ready(firing)

    async def _advance(self, batch: Sequence[Firing], fired: Fired) -> None:
        enqueued = []
        for index, firing in enumerate(batch):
            tracked, not_fired = firing.tracked, fired.not_fired_at.get(index)
            if not_fired == "stale":
                self.agenda.reread([tracked.id])
            elif not_fired == "waiting":
                tracked.is_waiting = True
                self.agenda.wait_for_route(tracked)
            else:
                tracked.position, tracked.cursor, tracked.indexed = (
                    firing.advance.new_position,
                    firing.cursor,
                    firing.due,
                )
                tracked.is_waiting = False
                if firing.extras.trigger:
                    tracked.triggers = tracked.triggers[1:]
                self.agenda.plan(tracked, tracked.first_due() if firing.extras.trigger else firing.due)
                if firing.runs and not not_fired:
                    enqueued.append(firing)
        self._report.batch(batch, fired, enqueued)
        await self._source.fired(enqueued)
