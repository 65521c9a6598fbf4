import asyncio
import logging
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from gisila.cli.options import LogLevel, Namespace, RedisUrl
from gisila.cli.output import CommandError
from gisila.rose import settings as rose_settings

USUAL_PORT = 6479


def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Manifest files and folders, or - for standard input.")
    ],
    redis_url: RedisUrl = None,
    namespace: Namespace = None,
    store_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="PORT", help=f"Of the embedded store. Default: {USUAL_PORT}, if free."),
    ] = None,
    max_workers: Annotated[int, typer.Option(min=1, metavar="N", help="The most processes for one pool.")] = 2,
    reload: Annotated[bool, typer.Option(help="Apply manifests and restart workers when files are saved.")] = True,
    rose: Annotated[bool, typer.Option(help="Serve the dashboard on this machine.")] = True,
    rose_port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="PORT", help="Of the dashboard. If it is taken, any free one.")
    ] = rose_settings.USUAL_PORT,
    log_level: LogLevel = "info",
) -> None:
    """Run manifests on this machine, with no cluster, and show each run as it happens.

    Tasks are kept in an embedded store, or in the Redis at --redis-url. A Redis that the manifests name is never used.
    """
    from gisila.dev.display import Display
    from gisila.dev.session import Session, Settings

    display = Display()
    logging.basicConfig(level="WARNING", handlers=[display.log_handler()], force=True)
    dashboard = rose_settings.Settings(port=rose_port) if rose else None
    session = Session(Settings(paths, namespace, max_workers, reload, log_level, dashboard), display)
    with ExitStack() as stack:
        asyncio.run(session.run(redis_url or _serve_store(stack, store_port)))


def _serve_store(stack: ExitStack, port: int | None) -> str:
    from gisila.dev.embedded import embedded_store

    if port is None:
        with suppress(OSError):
            return stack.enter_context(embedded_store(USUAL_PORT))
    try:
        return stack.enter_context(embedded_store(port or 0))
    except OSError as error:
        raise CommandError(f"the embedded store cannot listen on port {port}: {error.strerror}") from None
