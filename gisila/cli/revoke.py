"""`gisila revoke`"""

from typing import Annotated

import typer

from gisila.cli.operating import JsonFlag, Yes, confirm, connect, report
from gisila.cli.options import Namespace, RedisUrl
from gisila.operating.tasks import check_task_id
from gisila.operating.words import counted
from gisila.store import control


def command(
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="The tasks.")],
    yes: Yes = False,
    json: JsonFlag = False,
    redis_url: RedisUrl = None,
    namespace: Namespace = None,
) -> None:
    """Revoke tasks. One that waits will not run, and one that runs sees ctx.is_revoked."""
    ids = [check_task_id(each) for each in dict.fromkeys(ids)]
    store = connect()
    confirm(f"revoke {counted(len(ids), 'task')} in {store.namespace}", yes=yes)
    outcome: dict[str, list[str]] = {"revoked": [], "finished": []}
    for task_id in ids:
        outcome["revoked" if store.run_sync(control.revoke(task_id)) else "finished"].append(task_id)
    finished = f" {len(outcome['finished']):,} had already finished." if outcome["finished"] else ""
    report(json, outcome, f"Revoked {counted(len(outcome['revoked']), 'task')}.{finished}")
