"""What running tasks have reported with `ctx.progress`.

Each worker's hash has one line for each of its runs that has reported, and every heartbeat replaces them all. So
finishing a task has nothing to delete, and the lines go with the worker.
"""

from collections.abc import Iterable

import msgspec

from gisila.protocol.message import Message, encode
from gisila.store.request import Op, Script
from gisila.tasks.context import Progress

_READ = Script("workers/read_progress")


def progress_lines(reports: Iterable[tuple[Message, Progress]]) -> bytes:
    """A line names the attempt too, so that a retry never shows the progress of the run before it."""
    return b"".join(
        b"\n%b %d %d %b" % (message.id.encode(), message.retries, message.deliveries, encode(progress))
        for message, progress in reports
    )


def read_progress(task_id: str) -> Op[Progress | None]:
    """Returns None unless the task is running and has reported."""
    stored = yield _READ(task_id)
    return msgspec.json.decode(stored, type=Progress) if stored else None
