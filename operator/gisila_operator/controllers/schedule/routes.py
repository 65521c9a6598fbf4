"""Whether a schedule's runs would reach a worker that knows the task and can take its arguments. No I/O."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, field

from gisila.store.workers.catalog import Catalog
from gisila.tasks.signature import misfit
from gisila_operator.runtime.conditions import Verdict, waiting

LOCAL = "local:"  # workers outside any pool publish their tasks under this and their queues


@dataclass(frozen=True)
class Routes:
    pools: Mapping[str, tuple[str, ...]]  # the queues of each WorkerPool
    catalogs: Mapping[str, Catalog]  # the tasks that each pool's workers know
    _problems: dict[tuple[object, ...], Verdict | None] = field(default_factory=dict, compare=False)

    def problem(self, task: str, queue: str | None, count: int = 0, keywords: tuple[str, ...] = ()) -> Verdict | None:
        """Never `stalled`: the right worker may be on its way, and the runs wait for it."""
        call = (task, queue, count, keywords)
        if call not in self._problems:
            self._problems[call] = self._find_problem(*call)
        return self._problems[call]

    def _find_problem(self, task: str, queue: str | None, count: int, keywords: tuple[str, ...]) -> Verdict | None:
        local = {name: tuple(name.removeprefix(LOCAL).split(",")) for name in self.catalogs if name.startswith(LOCAL)}
        consumers = {**self.pools, **local}
        if not consumers:
            return waiting("QueueNotConsumed", "No WorkerPool refers to this schedule's GisilaQueue")

        knowing = {name: catalog[task].queue for name, catalog in self.catalogs.items() if task in catalog}
        queues = {queue} if queue else set(knowing.values())
        consuming = {name for name, consumed in consumers.items() if queues.intersection(consumed)}
        if able := sorted(consuming & knowing.keys()):
            misfits = [misfit(task, self.catalogs[name][task].parameters, count, keywords) for name in able]
            return waiting("WrongArguments", f"In {able[0]}, {misfits[0]}") if all(misfits) else None
        if queues and not consuming:
            return waiting("QueueNotConsumed", f"No WorkerPool consumes the queue {min(queues)}")

        candidates = consuming or consumers.keys()
        silent = sorted(candidates - self.catalogs.keys())
        if len(silent) == len(candidates):
            return waiting("NoWorkerYet", f"Waiting for a worker of {silent[0]} to say which tasks it knows")
        names = {known for name in candidates for known in self.catalogs.get(name, {})}
        nearest = difflib.get_close_matches(task, names, n=1)
        workers = f"No worker on the queue {min(queues)}" if queues else "No worker"
        hint = f". Did you mean {nearest[0]}?" if nearest else ""
        return waiting("UnknownTask", f"{workers} knows the task {task}{hint}")
