"""The work of a beat for as long as it leads: read schedules, prepare their steps, and send each when it is due."""

import asyncio
import itertools
import logging
import math
import time
from collections.abc import Sequence

from gisila.beat.agenda import Agenda
from gisila.beat.report import Report
from gisila.beat.source import Source
from gisila.beat.step import Step, Stepper
from gisila.beat.tracked import Tracked
from gisila.store.schedule_state import scope_of
from gisila.store.schedules_beat import Fired, Pulse, Terms, fire, take_pulse

_READ_AT_ONCE = 200
_PREPARE_SECONDS = 0.003  # at a stretch; a step that falls due meanwhile waits this long
log = logging.getLogger("gisila.beat")


class Deposed(Exception):
    """Redis says that this beat no longer holds the lock."""


class Term:
    def __init__(self, source: Source, lock_owner: str) -> None:
        """`lock_owner` is empty if the lock is kept where the fire script cannot check it."""
        self.agenda = Agenda()
        self.fixed_time: int | None = None  # replaces Redis's clock
        self.ticked_at = 0
        self._source = source
        self._lock_owner = lock_owner
        self._stepper = Stepper(stores_last_run=source.stores_last_run)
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
        """Does the most urgent piece of work. Gives False if there was none."""
        now = self.now()
        if self.agenda.next_to_send <= now:
            await self._send_due(now)
        elif self.agenda.next_to_prepare <= now:
            await self._prepare(now, now)
        elif self.agenda.unread:
            await self._read()
        elif self.agenda.next_to_prepare <= now + ahead_ms:
            await self._prepare(now, now + ahead_ms)
        else:
            return False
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

    async def _prepare(self, now: int, until: int) -> None:
        stop = time.perf_counter() + _PREPARE_SECONDS
        for due, tracked in self.agenda.take_planned(until):
            try:
                step = self._stepper.prepare(tracked, max(due, now))
            except Exception:
                log.exception("%s could not be evaluated", tracked.id)
                step = None
            if step:
                self.agenda.make_ready(step)
            else:
                self.agenda.plan(tracked, None)
            if time.perf_counter() > stop:
                break
        await asyncio.sleep(0)  # a beat may share its loop with a worker

    async def _send_due(self, now: int) -> None:
        assert self._pulse
        if not (batch := self.agenda.take_batch(now)):
            return
        source = self._source
        earliest, latest = batch[-1].at, min(step.valid_until for step in batch)
        terms = Terms(
            source.scope,
            self._lock_owner,
            self._pulse.era,
            earliest,
            latest,
            source.fallback_queue,
            int(source.emits_events),
        )
        try:
            fired = await source.store.run(fire(terms, [step.advance for step in batch], self.fixed_time))
        except BaseException:
            self._send_again(batch)  # Redis knows a step that it has already taken
            raise
        if fired.status == "done":
            await self._advance(batch, fired)
        elif fired.status == "deposed":
            raise Deposed
        else:
            await self._recover(batch, fired)

    def _send_again(self, batch: Sequence[Step]) -> None:
        for step in batch:
            self.agenda.make_ready(step)

    async def _recover(self, batch: Sequence[Step], fired: Fired) -> None:
        self._set_clock(fired.now)
        if fired.status == "late":
            for step in batch:
                self.agenda.plan(step.tracked, step.at)
            return
        self._send_again(batch)
        if fired.status == "outdated":
            await self.look()

    async def _advance(self, batch: Sequence[Step], fired: Fired) -> None:
        enqueued = []
        for index, step in enumerate(batch):
            tracked, verdict = step.tracked, fired.verdicts.get(index)
            if verdict == "stale":
                self.agenda.reread([tracked.id])
            elif verdict == "waiting":
                tracked.is_waiting = True
                self.agenda.wait_for_route(tracked)
            else:
                tracked.position, tracked.cursor, tracked.indexed = step.advance.new_position, step.cursor, step.due
                tracked.is_waiting = False
                if step.extras.trigger:
                    tracked.triggers = tracked.triggers[1:]
                self.agenda.plan(tracked, tracked.first_due() if step.extras.trigger else step.due)
                if step.runs and not verdict:
                    enqueued.append(step)
        self._report.batch(batch, fired, enqueued)
        await self._source.fired(enqueued)
