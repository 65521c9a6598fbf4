"""`gisila pause`"""

from typing import Annotated

import typer

from gisila.cli.operating import JsonFlag, connect, report
from gisila.cli.options import Namespace, RedisUrl
from gisila.cli.output import CommandError
from gisila.operating.pausing import Kind, set_paused

Queue = Annotated[str | None, typer.Option(metavar="NAME", help="Every task in this queue.")]
Task = Annotated[str | None, typer.Option(metavar="NAME", help="This task, in every queue.")]
Schedule = Annotated[str | None, typer.Option(metavar="NAME", help="This schedule.")]


def command(
    queue: Queue = None,
    task: Task = None,
    schedule: Schedule = None,
    force: Annotated[bool, typer.Option("--force", help="Pause a queue or task that has not been seen yet.")] = False,
    json: JsonFlag = False,
    redis_url: RedisUrl = None,
    namespace: Namespace = None,
) -> None:
    """Start no more runs of a queue, a task or a schedule, until `gisila resume`.

    Running tasks finish and producers go on. The pause is kept in Redis, so it outlasts restarts and a GitOps sync.
    """
    change_one({"queue": queue, "task": task, "schedule": schedule}, paused=True, force=force, as_json=json)


def change_one(names: dict[Kind, str | None], *, paused: bool, force: bool, as_json: bool) -> None:
    given = [(kind, name) for kind, name in names.items() if name is not None]
    if len(given) != 1:
        raise CommandError("name one of --queue, --task and --schedule")
    change = connect().run_sync(set_paused(*given[0], paused, force=force))
    report(as_json, change._asdict(), str(change))
