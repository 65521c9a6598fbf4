"""The loop that both kinds of beat share. A beat tries to take the lock, and runs a scheduler while it holds it."""

import asyncio
import logging
import math
import os
import socket
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from datetime import datetime

from gisila.beat.backends import call_backend
from gisila.beat.report import LEADER
from gisila.beat.scheduler import Deposed, Scheduler
from gisila.beat.sources import Source
from gisila.errors import ArgumentError, StoreError, StoreFull
from gisila.store.schedules.beat import wait_for_edit
from gisila.times import Duration, to_epoch_ms, to_timedelta

_PREPARE_AHEAD_MS = 2000
_STANDBY_SECONDS = 0.25  # between tries for a lock in Redis, and after an error
_TURNS_BEFORE_CHECK = 12  # by then, a leader that started with this standby has made its entries known
_LISTEN_SECONDS = 10
_RELEASE_SECONDS = 2
_STUCK_SECONDS = 120
log = logging.getLogger("gisila.beat")


class LeaderLoop(ABC):
    def __init__(self, tick_interval: Duration, lock_ttl: Duration, beat_id: str | None) -> None:
        self.tick_interval = to_timedelta(tick_interval, "tick_interval")
        self.lock_ttl = to_timedelta(lock_ttl, "lock_ttl")
        if not (self.tick_interval and self.lock_ttl):
            raise ArgumentError("tick_interval and lock_ttl must be longer than zero")
        self.id = beat_id or f"{socket.gethostname()}:{os.getpid()}"
        self._scheduler: Scheduler | None = None
        self._renewed_at = self._polled_at = -math.inf
        self._progress_at = time.monotonic()
        self._standby_turns = 0
        self._problem: str | None = "starting"
        self._is_ticking = self._is_stopping = self._must_refresh = self._was_full = False
        self._wake = asyncio.Event()
        self._stopped: asyncio.Event | None = None  # while `run` runs

    @property
    @abstractmethod
    def source(self) -> Source: ...

    @property
    def is_leader(self) -> bool:
        """Whether this beat holds the lock, and so fires the entries."""
        return self._scheduler is not None and time.monotonic() - self._renewed_at < self.lock_ttl.total_seconds()

    @property
    def _renewal_seconds(self) -> float:
        return min(self.tick_interval, self.lock_ttl / 3).total_seconds()

    async def tick(self, at: datetime | None = None) -> None:
        """Fires what is due at `at`, or now. Does nothing on a standby, or while another tick runs."""
        time_given = None if at is None else to_epoch_ms(at, "at")
        source = self.source
        if self._is_ticking:
            return
        self._is_ticking = True
        try:
            await self._tick_once(source, time_given)
            self._problem = None
        except Exception as error:
            self._note_failure(error)
        finally:
            self._is_ticking = False

    async def run(self) -> None:
        """Fires each slot when it is due, until `stop`. It outlasts errors, which it logs."""
        source = self.source
        if self._stopped:
            raise RuntimeError("this beat is already running")
        self._stopped, self._wake, self._is_stopping = asyncio.Event(), asyncio.Event(), False
        LEADER.labels(source.scope).set(self.is_leader)
        listener = None
        try:
            while not self._is_stopping:
                seconds = await self._turn(source)
                if self._scheduler and not listener:
                    listener = asyncio.create_task(self._listen(source))
                elif listener and not self._scheduler:  # a standby would take the leader's wakeup
                    await _cancel(listener)
                    listener = None
                await self._sleep(seconds)
        finally:
            await _cancel(listener)
            try:
                await self._shut_down()
            finally:
                self._stopped.set()
                self._stopped = None

    async def stop(self) -> None:
        """Ends `run`, releases the lock if this beat holds it, and closes the connections that are its own."""
        await asyncio.sleep(0)  # lets a `run` that was only just made a task begin
        if not self._stopped:
            return await self._shut_down()
        self.stop_soon()
        await self._stopped.wait()
        return None

    def stop_soon(self) -> None:
        """Makes `run` stop, without waiting for it."""
        self._is_stopping = True
        self._wake.set()

    def why_not_live(self) -> str | None:
        silence = time.monotonic() - self._progress_at - self._renewal_seconds
        return f"the beat has made no progress for {silence:.0f} s" if silence > _STUCK_SECONDS else None

    def why_not_ready(self) -> str | None:
        """A standby is ready too."""
        return self._problem

    def _read_soon(self, schedule_id: str) -> None:
        if self._scheduler:
            self._scheduler.heap.reread([schedule_id])
            self._wake.set()

    def _refresh_soon(self) -> None:
        self._must_refresh = True
        self._wake.set()

    async def _close(self) -> None:
        await self.source.lock.close()

    async def _tick_once(self, source: Source, at: int | None) -> None:
        if not (scheduler := await self._renew(source)):
            return
        try:
            scheduler.fixed_time = at
            await scheduler.refresh()
            scheduler.fixed_time = scheduler.ticked_at = scheduler.now()
            await scheduler.read_all()
            scheduler.heap.poll()
            while await scheduler.work(ahead_ms=0):
                await asyncio.sleep(0)  # a beat may share its loop with a worker
                is_half_over = time.monotonic() - self._renewed_at > self.lock_ttl.total_seconds() / 2
                if is_half_over and await self._renew(source) is not scheduler:
                    return
        finally:
            scheduler.fixed_time = None
            self._refresh_soon()

    async def _turn(self, source: Source) -> float:
        """Does one piece of work, and returns how many seconds to wait before the next."""
        self._progress_at = time.monotonic()
        if self._is_ticking:
            return self._renewal_seconds
        self._is_ticking = True
        try:
            seconds = await self._lead_or_stand_by(source)
        except Exception as error:
            self._note_failure(error)
            return min(self._renewal_seconds, _STANDBY_SECONDS if isinstance(error, StoreError | Deposed) else 1)
        finally:
            self._is_ticking = False
        if self._problem not in (None, "starting"):
            log.info("the beat works again")
        self._problem = None
        return seconds

    async def _lead_or_stand_by(self, source: Source) -> float:
        scheduler, started = self._scheduler, time.monotonic()
        if not scheduler or started >= self._renewed_at + self._renewal_seconds:
            scheduler, self._must_refresh = await self._renew(source), True
        if not scheduler:
            await self._stand_by(source)
            return min(self._renewal_seconds, _STANDBY_SECONDS if source.has_lock_in_store else math.inf)
        if self._must_refresh:
            self._must_refresh = False
            await scheduler.refresh()
        tick_seconds = self.tick_interval.total_seconds()
        if started >= self._polled_at + tick_seconds and not scheduler.heap.unread:
            self._polled_at = started
            scheduler.heap.poll()
        if await scheduler.work(_PREPARE_AHEAD_MS):
            return 0
        next_work = min(scheduler.heap.next_to_send, scheduler.heap.next_to_prepare - _PREPARE_AHEAD_MS)
        next_tick = min(self._renewed_at + self._renewal_seconds, self._polled_at + tick_seconds)
        return min((next_work - scheduler.now()) / 1000, next_tick - time.monotonic())

    async def _stand_by(self, source: Source) -> None:
        self._standby_turns += 1
        if self._standby_turns == 1:
            log.info("%s stands by: another beat holds the lock", self.id)
        elif self._standby_turns == _TURNS_BEFORE_CHECK:
            await source.check_standby()

    async def _renew(self, source: Source) -> Scheduler | None:
        was_leader, asked_at = self.is_leader, time.monotonic()
        acquire, arguments = source.lock.acquire, (self.id, self.lock_ttl)
        if not await (acquire(*arguments) if source.has_lock_in_store else call_backend(acquire, *arguments)):
            self._step_down("another beat holds the lock")
            return None
        self._renewed_at, self._standby_turns = asked_at, 0
        if not was_leader:  # another beat may have led since, so nothing that this one knew counts
            self._scheduler = Scheduler(source, self.id if source.has_lock_in_store else "")
            LEADER.labels(source.scope).set(1)
            log.info("%s leads", self.id)
        return self._scheduler

    async def _keep_lock(self) -> None:
        """Renews the lock if that is due. Long work calls this each time that it has made progress."""
        self._progress_at = time.monotonic()
        if self.is_leader and self._progress_at - self._renewed_at > self.lock_ttl.total_seconds() / 3:
            with suppress(Exception):  # the work goes on, and the next turn reports a lock that still fails
                await self._renew(self.source)

    def _step_down(self, reason: str) -> None:
        if self._scheduler:
            self._scheduler = None
            LEADER.labels(self.source.scope).set(0)
            log.info("%s no longer leads: %s", self.id, reason)

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, Deposed):
            self._step_down("its lock has lapsed")
            return
        self._must_refresh = True
        problem = str(error) or repr(error)
        # A full Redis gives other figures each second.
        is_still_full = self._was_full and isinstance(error, StoreFull) and self._problem
        self._was_full = isinstance(error, StoreFull)
        if problem != self._problem and not is_still_full:
            log.error("the beat will try again: %s", problem, exc_info=not isinstance(error, StoreError))
        self._problem = problem

    async def _listen(self, source: Source) -> None:
        while True:
            try:
                await source.store.run(wait_for_edit(source.scope, _LISTEN_SECONDS))
            except StoreError:
                await asyncio.sleep(self._renewal_seconds)  # the main loop reports it
            self._refresh_soon()

    async def _sleep(self, seconds: float) -> None:
        if seconds <= 0:
            await asyncio.sleep(0)
            return
        timer = asyncio.get_running_loop().call_later(seconds, self._wake.set)
        try:
            await self._wake.wait()
        finally:
            timer.cancel()
            self._wake.clear()

    async def _shut_down(self) -> None:
        try:
            if self._scheduler:
                self._step_down("it is stopping")
                async with asyncio.timeout(_RELEASE_SECONDS):
                    await self.source.lock.release(self.id)
        except Exception as error:
            log.warning("the lock was not released, so it will lapse: %s", str(error) or "timed out")
        await self._close()


async def _cancel(task: asyncio.Task[None] | None) -> None:
    if task:
        task.cancel()
        await asyncio.wait([task])
