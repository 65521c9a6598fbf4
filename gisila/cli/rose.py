"""`gisila rose`"""

import logging
import signal
import threading

import click

from gisila.cli.operating import connect
from gisila.cli.options import log_format_option, log_level_option, option, probes_option, redis_options
from gisila.logs import configure_logging
from gisila.rose.settings import USUAL_PORT, RoseSettings

log = logging.getLogger("gisila.rose")


@click.command()
@option("--host", default="127.0.0.1", metavar="ADDRESS", help="Any but loopback needs a password.")
@option("--port", type=click.IntRange(0, 65535), default=USUAL_PORT, metavar="NUMBER", help="0 is any free one.")
@option("--rose-password", default="", help="Prefer the variable: other users can see a process's arguments.")
@option(
    "--allowed-hosts",
    default="",
    metavar="A,B",
    help="Names that browsers reach it by, besides localhost and addresses.",
)
@option("--read-only", is_flag=True, help="Show everything and change nothing.")
@probes_option("--probe-port")  # not --http-port: a beat pod sets that variable, and Rose can be started in one
@redis_options
@log_format_option
@log_level_option
def command(
    host: str,
    port: int,
    rose_password: str,
    allowed_hosts: str,
    read_only: bool,
    probe_port: int | None,
    log_format: str,
    log_level: str,
) -> None:
    """Serve Rose, the web dashboard."""
    from gisila.monitoring.probes import serve_probes
    from gisila.rose.server import serve_rose

    names = [name.strip() for name in allowed_hosts.split(",") if name.strip()]
    settings = RoseSettings(host, port, rose_password.strip(), names, read_only)
    store, stop = connect(), threading.Event()
    configure_logging(log_format, log_level)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    # It stays ready while Redis is away: saying so is part of its job.
    with serve_rose(store, settings) as url, serve_probes(probe_port, live=lambda: None, ready=lambda: None):
        log.info("Rose shows %s on %s at %s", store.namespace, store.endpoint, url)
        stop.wait()
