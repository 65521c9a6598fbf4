"""Runs an app's tasks in a test: no server, and a clock that moves only when told to."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, Self

from gisila.app import GisilaQueue
from gisila.beat import Beat
from gisila.client.connection import Connection
from gisila.protocol.message import Event
from gisila.store import Store
from gisila.store.history import events
from gisila.store.tasks import demand
from gisila.times import Duration, from_epoch_ms, to_epoch_ms, to_milliseconds
from gisila.worker import Worker
from gisila.worker.rate_limits import RateLimiter


class Harness:
    """While it is open, the app uses an empty embedded store, whatever Redis it was given.

    Open it with `async with` and use `run` and `advance`, or with `with` and use their `_sync` forms.
    The app's startup and shutdown hooks run as it opens and closes, unless `hooks` is false.
    """

    def __init__(
        self, app: GisilaQueue, *, beat: Beat | None = None, start: datetime | None = None, hooks: bool = True
    ) -> None:
        self.app = app
        self._given_beat = beat
        self._beat: Beat | None = None
        self._now = to_epoch_ms(start or datetime.now(UTC), "start")
        self._runs_hooks = hooks
        self._stack = AsyncExitStack()
        self._runner: asyncio.Runner | None = None
        self._limits: RateLimiter | None = None
        self._events: list[Event] = []
        self._position = events.BEGINNING

    @property
    def now(self) -> datetime:
        """The time on the harness's clock."""
        return from_epoch_ms(self._now)

    async def run(self) -> None:
        """Runs every task that is due, in every queue, with all that follows from them at this moment."""
        await self._run()

    async def advance(self, duration: Duration) -> None:
        """Moves the clock, stopping to run each countdown, retry, rate-limited task and slot as it falls due."""
        end = self._now + to_milliseconds(duration)
        while (wake_at := await self._run()) is not None and wake_at <= end:
            self._now = wake_at
        self._now = end
        await self._run()

    def run_sync(self) -> None:
        """The blocking form of `run`."""
        self._wait_for(self.run())

    def advance_sync(self, duration: Duration) -> None:
        """The blocking form of `advance`."""
        self._wait_for(self.advance(duration))

    def events(self, kind: str | None = None) -> list[Event]:
        """What has happened so far, or only events of one type, such as `task_sent`."""
        while True:
            self._position, batch = self.app.store.run_sync(events.read_events(self._position))
            if not batch:
                return [event for event in self._events if kind in (None, event.type)]
            self._events += batch

    async def __aenter__(self) -> Self:
        app, store = self.app, Store.memory()
        store.clock = lambda: self._now
        app.hooks.load()
        async with AsyncExitStack() as stack:
            stack.callback(vars(app).update, connected=app.connected, emits_events=app.emits_events)
            app.connected, app.emits_events = Connection(store), True
            stack.push_async_callback(app.close)
            if self._given_beat:  # a beat of its own, since the given one belongs to the app's real store
                self._beat = Beat(app, tick_interval=self._given_beat.tick_interval)
                for entry in self._given_beat.entries:
                    self._beat.register(replace(entry, last_run=None))
            if self._runs_hooks:
                await stack.enter_async_context(app.hooks.lifetime())
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    def __enter__(self) -> Self:
        # With a factory, the runner leaves the thread's own event loop setting alone.
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        try:
            return self._runner.run(self.__aenter__())
        except BaseException:
            self._runner.close()
            raise

    def __exit__(self, *_: object) -> None:
        assert self._runner
        with self._runner:
            self._runner.run(self.__aexit__())

    def _wait_for(self, work: Coroutine[Any, Any, None]) -> None:
        if not self._runner:
            work.close()
            raise RuntimeError("the _sync forms need a harness that was opened with a plain `with`")
        self._runner.run(work)

    async def _run(self) -> int | None:
        """Returns the time at which there will be more to do."""
        wakes = []
        if self._beat:
            await self._beat.tick(self.now)
            if due := self._beat.next_due():
                wakes.append(max(to_epoch_ms(due), self._now + 1))
        await self.app.flush()
        served: list[str] = []
        more_in = None
        # A task may send to a queue that did not exist before.
        while (queues := await self._queues()) != served:
            served = queues
            worker = Worker(self.app, queues=queues, lease=24 * 3600)
            worker.limits = self._limits
            await worker.work(with_hooks=False, until_idle=True)
            self._limits, more_in = worker.limits, worker.session.more_in if worker.session else None
        if more_in is not None:
            wakes.append(self._now + max(1, round(more_in * 1000)))
        return min(wakes, default=None)

    async def _queues(self) -> list[str]:
        used = (await self.app.store.run(demand.read_demand())).queues
        return sorted({*used, *map(self.app.route, self.app.registry)})
