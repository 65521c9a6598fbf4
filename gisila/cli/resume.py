"""`gisila resume`"""

from gisila.cli.operating import JsonFlag
from gisila.cli.options import Namespace, RedisUrl
from gisila.cli.pause import Queue, Schedule, Task, change_one


def command(
    queue: Queue = None,
    task: Task = None,
    schedule: Schedule = None,
    json: JsonFlag = False,
    redis_url: RedisUrl = None,
    namespace: Namespace = None,
) -> None:
    """End a pause. A schedule goes on from its next slot."""
    change_one({"queue": queue, "task": task, "schedule": schedule}, paused=False, force=False, as_json=json)
