"""`gisila send`"""

from datetime import timedelta
from typing import Annotated, Any

import msgspec
import typer

from gisila.app import GisilaQueue
from gisila.cli.operating import JsonFlag, connect, print_json, report
from gisila.cli.options import Namespace, RedisUrl, duration_option
from gisila.cli.output import CommandError
from gisila.errors import TaskFailed
from gisila.message import UNREADABLE
from gisila.operating.tasks import doubt_about_task, parse_arguments
from gisila.result import AsyncResult


def command(
    task: Annotated[str, typer.Argument(metavar="TASK", help="Its name, like math.add.")],
    values: Annotated[
        list[str] | None,
        typer.Argument(metavar="VALUE", help="Its arguments. Each is JSON, or else it is taken as a string."),
    ] = None,
    args: Annotated[str, typer.Option(metavar="JSON", help="The arguments as one list, in place of VALUEs.")] = "",
    kwargs: Annotated[str, typer.Option(metavar="JSON", help='Keyword arguments, like {"unit": "kg"}.')] = "",
    queue: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the task's own.")] = None,
    countdown: Annotated[timedelta | None, duration_option("Start it after this long.")] = None,
    expires: Annotated[timedelta | None, duration_option("Drop it if it has not started by then.")] = None,
    max_retries: Annotated[int | None, typer.Option(min=0, metavar="N", help="Default: the task's own.")] = None,
    dedupe_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="Send nothing while an unfinished task has this key.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Print its result, or fail as it did.")] = False,
    timeout: Annotated[timedelta, duration_option("How long --wait waits.", "1m")] = timedelta(minutes=1),
    force: Annotated[bool, typer.Option("--force", help="Send it even if no worker knows the task.")] = False,
    json: JsonFlag = False,
    redis_url: RedisUrl = None,
    namespace: Namespace = None,
) -> None:
    """Send one task and print its id: gisila send math.add 2 3 --wait

    Put -- before a value that starts with a dash.
    """
    if values and args:
        raise CommandError("give the arguments as values or with --args, not both")
    listed, keywords = parse_arguments(args, kwargs)
    store = connect()
    if not force and (doubt := store.run_sync(doubt_about_task(task))):
        raise CommandError(f"{doubt} (--force sends it anyway)")
    result = GisilaQueue(store).send_sync(
        task,
        [*listed, *map(_value_of, values or ())],
        keywords,
        queue=queue,
        countdown=countdown,
        expires=expires,
        max_retries=max_retries,
        dedupe_key=dedupe_key,
    )
    if wait:
        _print_result(result, timeout, json)
    else:
        report(json, {"id": result.id, "duplicate": result.is_duplicate}, result.id)


def _value_of(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (*UNREADABLE, UnicodeEncodeError) as error:
        if text.lstrip().startswith(("[", "{")):
            raise CommandError(f"{text[:40]!r} is not JSON ({error}); for a string, add double quotes") from None
        return text


def _print_result(result: AsyncResult[Any], timeout: timedelta, as_json: bool) -> None:
    try:
        value = result.get_sync(timeout)
    except TaskFailed as failure:
        if as_json:
            error = {"type": failure.type, "message": failure.message, "traceback": failure.traceback}
            print_json({"id": result.id, "state": result.state_sync(), "error": error})
        raise CommandError(f"task {result.id} did not succeed: {failure}") from None
    print_json({"id": result.id, "state": "success", "result": value} if as_json else value)
