"""`gisila rose`"""

import logging
import signal
import threading
from typing import Annotated

import typer

from gisila.cli.operating import connect
from gisila.cli.options import HttpPort, LogFormat, LogLevel, Namespace, RedisUrl
from gisila.logs import configure_logging
from gisila.rose.settings import USUAL_PORT, Settings

log = logging.getLogger("gisila.rose")


def command(
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs a password.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="NUMBER", help="0 is any free one.")] = USUAL_PORT,
    rose_password: Annotated[
        str, typer.Option(metavar="TEXT", help="Prefer the variable: other users can see a process's arguments.")
    ] = "",
    allowed_hosts: Annotated[
        str, typer.Option(metavar="A,B", help="Names that browsers reach it by, besides localhost and addresses.")
    ] = "",
    read_only: Annotated[bool, typer.Option("--read-only", help="Show everything and change nothing.")] = False,
    # Not --http-port: a beat pod sets that variable, and Rose can be started in one.
    probe_port: HttpPort = None,
    redis_url: RedisUrl = None,
    namespace: Namespace = None,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
) -> None:
    """Serve Rose, the web dashboard."""
    from gisila.probes import serve_probes
    from gisila.rose.server import serve_rose

    names = [name.strip() for name in allowed_hosts.split(",") if name.strip()]
    settings = Settings(host, port, rose_password.strip(), names, read_only)
    store, stop = connect(), threading.Event()
    configure_logging(log_format, log_level)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    # It stays ready while Redis is away: saying so is part of its job.
    with serve_rose(store, settings) as url, serve_probes(probe_port, live=lambda: None, ready=lambda: None):
        log.info("Rose shows %s on %s at %s", store.namespace, store.endpoint, url)
        stop.wait()
