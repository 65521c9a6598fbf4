"""`gisila migrate`"""

import sys
import time

import click

from gisila.cli.operating import confirm, connect, json_option, report, yes_option
from gisila.cli.options import redis_options
from gisila.cli.output import CommandError
from gisila.errors import StoreUnavailable
from gisila.monitoring.formatting import counted
from gisila.store.migration.drain import Running
from gisila.store.migration.migrate import CURRENT, MIGRATING, Migrated, Progress, migrate, read_format
from gisila.terminal import printable
from gisila.times import format_duration

_SECONDS_BETWEEN_LINES = 2


@click.command()
@yes_option
@json_option
@redis_options
def command(yes: bool, as_json: bool) -> None:
    """Bring a namespace to this release's stored format, once its running tasks have ended.

    Processes of the last release cannot use it afterwards. If this is interrupted, run it again.
    """
    store = connect()
    namespace, before = store.namespace, store.run_sync(read_format())
    if before in (None, CURRENT):
        state = f"is in format {CURRENT} already" if before else "is empty"
        report(as_json, _as_json(namespace, None), f"{namespace} {state}, so there is nothing to migrate.")
        return
    if before == MIGRATING:
        confirm(f"finish the migration of {namespace} to format {CURRENT}", yes=yes)
    else:
        confirm(f"convert {namespace} to format {CURRENT} for good, which older workers and producers refuse", yes=yes)
    try:
        migrated = store.run_sync(migrate(_Lines()))
    except StoreUnavailable as error:
        raise CommandError(f"{error}; once Redis answers, run `gisila migrate` again") from None
    report(as_json, _as_json(namespace, migrated), _sentence(namespace, migrated))


def _as_json(namespace: str, migrated: Migrated | None) -> dict[str, object]:
    return {"namespace": namespace, "format": int(CURRENT), "migrated": migrated and migrated._asdict()}


def _sentence(namespace: str, migrated: Migrated | None) -> str:
    if not migrated:
        return f"{namespace} is in format {CURRENT} now."
    tasks, letters = counted(migrated.tasks, "waiting task"), counted(migrated.dead_letters, "dead letter")
    evicted = " The oldest results were then evicted to make room." if migrated.has_evicted else ""
    return (
        f"Migrated {namespace} to format {CURRENT}: {tasks}, {letters} and {counted(migrated.results, 'result')}."
        f"{evicted} Now start this release's workers, beats and producers."
    )


class _Lines(Progress):
    """A line when a step begins, and then one every few seconds, which also suits a pod's log."""

    def __init__(self) -> None:
        self._step = ""
        self._shown_at = 0.0

    def measured(self, tasks: int) -> None:
        self._show("Checking that there is room", f"{counted(tasks, 'task')} so far")

    def waiting(self, running: Running) -> None:
        text = f"{running.tasks:,} left"
        if task := running.longest:
            text += f"; {task.task} {task.id} has run for {format_duration(int(task.seconds))}"
        if running.may_claim:
            text += "; workers start tasks for a moment, in case a running one waits for their results"
        self._show("Waiting for running tasks to end", text)

    def converted_results(self, count: int) -> None:
        self._show("Converting results", f"{count:,} so far")

    def converted_tasks(self, count: int, total: int) -> None:
        self._show("Converting tasks and dead letters", f"{count:,} of {total:,}")

    def _show(self, step: str, text: str) -> None:
        if step != self._step or time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._step, self._shown_at = step, time.monotonic()
            print(printable(f"{step}: {text}"), file=sys.stderr, flush=True)
