"""Recent runs, with their arguments, which a stored result does not keep. Under load, only a sample is stored."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from gisila.protocol.message import Failure, encode
from gisila.store.request import Argument, Op, Script

MOST_RUNS = 2000
MOST_RUNS_OF_A_TASK = 100
_ADD = Script("history/add_runs")
_READ = Script("history/read")


class RecentRun(Struct, omit_defaults=True):
    id: str
    task: str
    queue: str
    outcome: str  # succeeded, failed, retried, revoked or interrupted
    ended: int
    seconds: float
    waited: int
    worker: str
    message: str  # its JSON, or the start of it
    is_whole: bool = True
    result: str = ""  # the start of its JSON
    error: Failure | None = None


_decode = msgspec.json.Decoder(RecentRun).decode


def add_runs(runs: Sequence[tuple[RecentRun, int]]) -> Op[None]:
    """Each comes with its lifetime. A later attempt of a task replaces the earlier one."""
    arguments: list[Argument] = []
    for run, lifetime in runs:
        arguments += (run.id, run.task, run.ended, lifetime, encode(run), int(bool(run.result)))
    yield _ADD(MOST_RUNS, MOST_RUNS_OF_A_TASK, *arguments)


def newest_runs(count: int, task: str = "") -> Op[list[RecentRun]]:
    return [_decode(record) for record in (yield _READ("runs", task, count)) if record]


def read_run(task_id: str) -> Op[RecentRun | None]:
    record = yield _READ("run", task_id)
    return _decode(record) if record else None
