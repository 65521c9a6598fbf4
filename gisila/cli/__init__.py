"""The `gisila` command.

Each subcommand is the function `command` in the module of its name. Only the one that is asked for is imported, so
`--help` answers at once and a worker loads nothing that it does not use.
"""

import importlib
import io
import sys
import traceback
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from gisila.cli.options import Namespace, RedisUrl
from gisila.cli.output import CommandError, print_error
from gisila.errors import GisilaError
from gisila.terminal import hide_passwords

COMMANDS = {
    "dev": "Run manifests on this machine, with no cluster and no Redis.",
    "validate": "Check manifests offline and show each schedule's next runs.",
    "worker": "Run tasks.",
    "beat": "Fire a Beat from code, or else the mirrored schedules.",
    "operator": "Reconcile the three resources.",
    "status": "Show what is stuck and why, with the queues and workers.",
    "send": "Send one task.",
    "inspect": "Show one task's state, arguments, result and traceback.",
    "schedules": "List the schedules, with their last and next runs.",
    "trigger": "Run a schedule once, now.",
    "pause": "Start no more runs of a queue, a task or a schedule.",
    "resume": "End a pause.",
    "revoke": "Revoke tasks.",
    "purge": "Revoke everything that waits in a queue.",
    "dead": "List, show, replay or discard dead letters.",
    "rose": "Serve the web dashboard.",
}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text may not fit the terminal's encoding
    sys.exit(run(sys.argv[1:]))


def run(arguments: list[str]) -> int:
    """Runs a command line and returns its exit status."""
    try:
        return _build().main(arguments or ["--help"], prog_name="gisila", standalone_mode=False) or 0
    except typer.TyperException as error:
        print_error(error.format_message())
        return error.exit_code
    except typer.Abort:
        print_error("aborted")
    except (CommandError, GisilaError) as error:
        print_error(str(error))
    except Exception:
        print(hide_passwords(traceback.format_exc()), end="", file=sys.stderr)
    return 1


class _Command(TyperCommand):
    """Gives `--some-flag` the variable `GISILA_SOME_FLAG`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for option in self.params:
            if isinstance(option, TyperOption) and not option.envvar:
                option.envvar = "GISILA_" + max(option.opts, key=len).lstrip("-").replace("-", "_").upper()


class _LazyGroup(TyperGroup):
    """Lists the commands from the table, and imports one only to run it."""

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        name, _, rest = super().resolve_command(ctx, args)
        app = _new_app()
        app.command(name, cls=_Command)(importlib.import_module(f"{__name__}.{name}").command)
        return name, typer.main.get_command(app), rest


def _new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, rich_markup_mode=None)


def _build() -> Any:
    app = _new_app()
    app.callback(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})(_common_options)
    group: Any = typer.main.get_command(app)
    for name, summary in COMMANDS.items():
        group.add_command(TyperCommand(name, short_help=summary))
    return group


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"gisila {version('gisila')}")
        raise typer.Exit


def _common_options(
    redis_url: RedisUrl = None,
    namespace: Namespace = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Background and periodic Python tasks, on Kubernetes or on this machine."""
