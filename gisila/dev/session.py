"""One run of `gisila dev`: start everything, follow edits, stop."""

import asyncio
import signal
from collections.abc import Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gisila.dev.changes import differences, next_change, take_snapshot
from gisila.dev.display import Display
from gisila.dev.plan import PoolPlan, QueuePlan, make_plan
from gisila.dev.queue import LocalQueue, cancel
from gisila.errors import GisilaError
from gisila.rose.settings import RoseSettings
from gisila.store import Store
from gisila.validation.files import STDIN
from gisila.validation.lint import lint
from gisila.validation.manifests import Finding, Manifests, load_manifests

Plans = dict[str, QueuePlan]  # by Redis namespace


@dataclass(frozen=True)
class DevSettings:
    paths: list[Path]
    namespace: str | None
    max_workers: int
    reload: bool
    log_level: str
    dashboard: RoseSettings | None


class DevSession:
    def __init__(self, settings: DevSettings, display: Display) -> None:
        """Reads the manifests, so that a mistake in them shows before anything has started."""
        self._settings = settings
        self._display = display
        self._watched = [] if STDIN in settings.paths else settings.paths
        self._snapshot = take_snapshot(self._watched, [])
        self._warned: set[tuple[str, str, str]] = set()
        self._manifests = Manifests()  # the last valid ones
        self._plans = self._read()
        self._queues: dict[str, LocalQueue] = {}  # by Redis namespace
        self._failure: BaseException | None = None
        self._stop = asyncio.Event()

    async def run(self, redis_url: str) -> None:
        """Until Ctrl-C or SIGTERM."""
        self._redis_url = redis_url
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(self._on_signal))
        working = self._spawn(self._work())
        await self._stop.wait()
        await cancel(working)
        await asyncio.gather(*(queue.close() for queue in self._queues.values()))
        if self._failure:
            raise self._failure

    async def _work(self) -> None:
        self._snapshot = take_snapshot([], self._code_paths()) | self._snapshot
        if broken := await self._start_pools(self._plans, set()):
            raise GisilaError(f"the workers of {', '.join(broken)} did not start")
        await self._start_schedules(self._plans)
        saving = "Saving a manifest or a module applies it. " if self._settings.reload else ""
        self._display.show("ready", "", aside=f"{saving}Ctrl-C stops.")
        if self._settings.reload:
            await self._follow_edits()

    async def _follow_edits(self) -> None:
        """Goes on watching while an edit is applied, since the next save may mend an import that never ends."""
        applying = None
        try:
            while True:
                changed = await self._next_edit()
                while applying and not applying.done():
                    for queue in self._queues.values():
                        queue.abandon_starts()
                    await asyncio.wait([applying], timeout=0.1)
                self._display.show("reload", "", ", ".join(sorted(path.name for path in changed)[:10]))
                applying = self._spawn(self._apply(self._plans, _modules(changed)))
        finally:
            await cancel(applying)

    async def _next_edit(self) -> set[Path]:
        """Waits for a save that changes the code or the plans. Returns its files."""
        while True:
            before, plans, code = self._snapshot, self._plans, self._code_paths()
            self._snapshot = await next_change(before, self._watched, code)
            changed = differences(before, self._snapshot)
            try:
                # A module that has moved changes the plans too.
                self._plans = self._plan(self._manifests) if changed == _modules(changed) else self._read()
            except GisilaError as error:
                self._display.show("error", "", f"{error}; the last valid ones stay in effect")
            if code != self._code_paths():
                self._snapshot = take_snapshot(self._watched, self._code_paths())
            if self._plans != plans or _modules(changed):
                return changed

    async def _apply(self, plans: Plans, changed_code: set[Path]) -> None:
        try:
            await self._start_pools(plans, changed_code)
            await self._start_schedules(plans)
        except GisilaError as error:
            self._display.show("error", "", str(error))

    async def _start_pools(self, plans: Plans, changed_code: set[Path]) -> list[str]:
        """Returns the pools that are down."""

        def is_stale(pool: PoolPlan) -> bool:
            return any(pool.folder in path.parents for path in changed_code)

        for namespace in self._queues.keys() - plans.keys():
            await self._queues[namespace].close()
            del self._queues[namespace]
        for namespace, plan in plans.items():
            if namespace not in self._queues:
                await self._open(namespace, plan)
        broken = await asyncio.gather(*(self._queues[key].start_pools(plan, is_stale) for key, plan in plans.items()))
        return [name for names in broken for name in names]

    async def _start_schedules(self, plans: Plans) -> None:
        """After the pools, so that a schedule's first run is on time."""
        for namespace, plan in plans.items():
            await self._queues[namespace].start_schedules(plan)

    async def _open(self, namespace: str, plan: QueuePlan) -> None:
        store = Store.connect(self._redis_url, namespace, timeout=3)
        queue = LocalQueue(store, self._display, self._settings.log_level, self._spawn)
        await queue.open(plan.resource.metadata.name)
        self._queues[namespace] = queue
        if self._settings.dashboard:
            queue.serve_dashboard(plan.resource.metadata.name, self._settings.dashboard)

    def _read(self) -> Plans:
        manifests = load_manifests(self._settings.paths)
        self._show_findings(manifests)
        if manifests.errors:
            raise GisilaError("the manifests are not valid")
        if not manifests.valid:
            places = ", ".join(map(str, self._settings.paths))
            raise GisilaError(f"there is no GisilaQueue, WorkerPool or BeatSchedule in {places}")
        plans = self._plan(manifests)
        self._manifests = manifests
        return plans

    def _plan(self, manifests: Manifests) -> Plans:
        plans: Plans = {}
        for plan in make_plan(manifests, self._settings.max_workers).values():
            namespace = self._settings.namespace or plan.resource.redis_namespace
            if other := plans.get(namespace):
                names = f"{other.resource.metadata.name} and {plan.resource.metadata.name}"
                cause = " that --namespace or GISILA_NAMESPACE gives" if self._settings.namespace else ""
                raise GisilaError(f"the queues {names} cannot share the Redis namespace {namespace}{cause}")
            plans[namespace] = plan
        return plans

    def _show_findings(self, manifests: Manifests) -> None:
        """A warning is shown once, and not at every save."""
        findings: list[Finding] = [*manifests.findings, *lint(manifests)]
        for finding in findings:
            if finding.is_error or (finding.resource, finding.field, finding.message) not in self._warned:
                self._display.show("error" if finding.is_error else "warning", finding.place, finding.problem)
        self._warned = {(finding.resource, finding.field, finding.message) for finding in findings}

    def _code_paths(self) -> set[Path]:
        pools = [pool for plan in self._plans.values() for pool in plan.pools.values()]
        return {path for pool in pools for path in ([pool.folder] if pool.folder else pool.awaited)}

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Runs in the background. If it fails, the session stops with its error."""
        task = asyncio.create_task(work)
        task.add_done_callback(self._on_done)
        return task

    def _on_done(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and task.exception():
            self._failure = self._failure or task.exception()
            self._stop.set()

    def _on_signal(self) -> None:
        if self._stop.is_set():
            for queue in self._queues.values():
                queue.kill()
        else:
            self._display.show("stopping", "", "running tasks may finish; Ctrl-C again ends them")
            self._stop.set()


def _modules(paths: set[Path]) -> set[Path]:
    return {path for path in paths if path.suffix == ".py"}
