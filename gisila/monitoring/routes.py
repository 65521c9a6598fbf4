"""Whether a run would reach a worker that knows its task and can take its arguments. No I/O.

The operator and `gisila dev` both check schedules with this, and each puts the problem in its own words.
"""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from gisila.resources.schedule import ScheduleSpec
from gisila.store.workers.catalog import LOCAL, Catalog
from gisila.tasks.signature import misfit


@dataclass(frozen=True)
class RouteProblem:
    reason: Literal["QueueNotConsumed", "NoWorkerYet", "UnknownTask", "WrongArguments"]
    task: str
    queue: str | None = None  # where the runs go, if that is known and any pool exists
    pool: str = ""  # the one that has no worker yet, or that cannot take the arguments
    misfit: str = ""  # what is wrong with the arguments
    catalogs: tuple[Catalog, ...] = ()  # those that lack the task

    @cached_property
    def nearest_task(self) -> str | None:
        """Only on demand, since it compares the name with every known task."""
        known = {task for catalog in self.catalogs for task in catalog}
        return next(iter(difflib.get_close_matches(self.task, known, n=1)), None)


@dataclass(frozen=True)
class Routes:
    pools: Mapping[str, tuple[str, ...]]  # the queues of each WorkerPool
    catalogs: Mapping[str, Catalog]  # the tasks that each pool's workers know
    _problems: dict[tuple[object, ...], RouteProblem | None] = field(default_factory=dict, compare=False)

    def problem(self, spec: ScheduleSpec) -> RouteProblem | None:
        call = (spec.task, spec.queue, len(spec.args or ()), tuple(spec.kwargs or ()))
        if call not in self._problems:
            self._problems[call] = self._find_problem(*call)
        return self._problems[call]

    def _find_problem(self, task: str, queue: str | None, count: int, keywords: tuple[str, ...]) -> RouteProblem | None:
        local = {name: tuple(name.removeprefix(LOCAL).split(",")) for name in self.catalogs if name.startswith(LOCAL)}
        consumers = {**self.pools, **local}
        if not consumers:
            return RouteProblem("QueueNotConsumed", task)

        knowing = {name: catalog[task].queue for name, catalog in self.catalogs.items() if task in catalog}
        queues = {queue} if queue else set(knowing.values())
        queue = min(queues, default=None)
        consuming = {name for name, consumed in consumers.items() if queues.intersection(consumed)}
        if able := sorted(consuming & knowing.keys()):
            misfits = [misfit(task, self.catalogs[name][task].parameters, count, keywords) or "" for name in able]
            return RouteProblem("WrongArguments", task, queue, able[0], misfits[0]) if all(misfits) else None
        if queues and not consuming:
            return RouteProblem("QueueNotConsumed", task, queue)

        candidates = consuming or consumers.keys()
        catalogs = tuple(self.catalogs[name] for name in candidates if name in self.catalogs)
        if not catalogs:
            return RouteProblem("NoWorkerYet", task, queue, min(candidates))
        return RouteProblem("UnknownTask", task, queue, catalogs=catalogs)
