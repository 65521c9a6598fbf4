"""Writes the status of BeatSchedules: at once when someone may be waiting, and at a steady pace for mere runs."""

import asyncio
import logging
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from gisila.resources import ScheduleResource
from gisila.resources.status import ScheduleStatus
from gisila.store.schedules.state import ScheduleState
from gisila_operator.controllers.context import Context
from gisila_operator.controllers.schedule.mirror import Mirror, is_mirrored
from gisila_operator.controllers.schedule.status import (
    is_only_progress,
    judge_schedule,
    run_events,
    transition_events,
    with_state,
)
from gisila_operator.kinds import SCHEDULE, Object, Ref, parent_of
from gisila_operator.runtime.client import UNREACHABLE, ApiError
from gisila_operator.runtime.conditions import KubernetesEvent, Readiness, collecting, waiting, with_conditions
from gisila_operator.runtime.lease import NotLeading
from gisila_operator.runtime.logs import object_logger
from gisila_operator.runtime.reporter import status_of

log = logging.getLogger(__name__)

WRITES_AT_ONCE = 16
PROGRESS_WRITES_PER_SECOND = 10
PROGRESS_PERIOD = 5  # seconds between two such writes to one schedule
QUIET_SECONDS = 600  # before a schedule has the same Event again


class _Update(NamedTuple):
    body: Object
    before: ScheduleStatus
    after: ScheduleStatus
    readiness: Readiness
    state: ScheduleState | None


class ScheduleReporter:
    def __init__(self, context: Context, mirrors: Mapping[Ref, Mirror]) -> None:
        self._context = context
        self._mirrors = mirrors
        self._turns = asyncio.Semaphore(WRITES_AT_ONCE)
        self._behind: dict[Ref, None] = {}  # longest-waiting first
        self._has_progress = asyncio.Event()
        self._announced: dict[tuple[str, KubernetesEvent], float] = {}

    async def reconcile(self, queue: Ref) -> None:
        if mirror := self._mirrors.get(queue):
            writers = [self._drain(queue, mirror) for _ in range(min(WRITES_AT_ONCE, len(mirror.unreported)))]
            for outcome in await asyncio.gather(*writers, return_exceptions=True):
                if outcome:
                    raise outcome

    async def write_progress(self) -> None:
        """Runs for ever. However many schedules fire, and however often, the API server sees the same few writes."""
        while True:
            await self._has_progress.wait()
            self._has_progress.clear()
            started = time.monotonic()
            self._announced = {key: at for key, at in self._announced.items() if at > started - QUIET_SECONDS}
            for ref in list(self._behind):
                try:
                    del self._behind[ref]
                    if update := self._plan(ref):
                        await self._write(update)
                        await asyncio.sleep(1 / PROGRESS_WRITES_PER_SECOND)
                except Exception as error:
                    is_expected = isinstance(error, (ApiError, NotLeading, *UNREACHABLE))
                    object_logger(log, ref).warning("Could not write its status: %r", error, exc_info=not is_expected)
                    self._put_off(ref)
            await asyncio.sleep(started + min(PROGRESS_PERIOD, self._context.config.poll_period) - time.monotonic())

    async def _drain(self, queue: Ref, mirror: Mirror) -> None:
        while mirror.unreported:
            async with self._turns:
                if not mirror.unreported:
                    return
                name = mirror.unreported.pop()
                try:
                    await self._report(queue.sibling(SCHEDULE, name))
                except BaseException:
                    mirror.unreported.add(name)
                    raise

    async def _report(self, ref: Ref) -> None:
        update = self._plan(ref)
        if update and not is_only_progress(update.before, update.after):
            await self._write(update)
            return
        if update:
            self._put_off(ref)
        await asyncio.sleep(0)  # thousands of these in a row would hold up everything else

    def _put_off(self, ref: Ref) -> None:
        self._behind[ref] = None
        self._has_progress.set()

    def _plan(self, ref: Ref) -> _Update | None:
        """None if the status is right, or if there is nothing to say until the mirror has run."""
        body = self._context.find(ref)
        queue = parent_of(body) if body else None
        mirror = self._mirrors.get(queue) if queue else None
        if not body or not mirror:
            return None
        before = status = status_of(body, ScheduleStatus)
        state = mirror.feed.states.get(ref.name)
        outcomes: list[Readiness] = []
        with collecting(outcomes):
            schedule = ScheduleResource.from_object(body)
            if not mirror.problem and mirror.routes and state and is_mirrored(body, state):
                status = with_state(before, state)
                outcomes.append(judge_schedule(schedule, state, mirror.routes))
            else:
                state = None
                status = replace(before, schedule=schedule.entry().schedule.describe())
                if ref.name in mirror.refused:
                    outcomes.append(waiting("Superseded", "Redis holds, or has just removed, a newer version of it"))
                elif mirror.problem:
                    outcomes.append(mirror.problem)
        if not outcomes:
            return None
        if outcomes[0].is_stalled:
            state, status = None, replace(before, schedule=None, next_schedule_time=None)
        after = with_conditions(status, body["metadata"]["generation"], outcomes[0].conditions(), datetime.now(UTC))
        return None if after == before else _Update(body, before, after, outcomes[0], state)

    async def _write(self, update: _Update) -> None:
        events = transition_events(update.before, update.readiness)
        for event in run_events(update.before, update.state) if update.state else []:
            key = (update.body["metadata"]["uid"], event._replace(message="") if event.reason == "Missed" else event)
            if self._announced.get(key, -QUIET_SECONDS) + QUIET_SECONDS < time.monotonic():
                self._announced[key] = time.monotonic()
                events.append(event)
        await self._context.reporter.write(update.body, update.after, events)
