"""`gisila beat`"""

import asyncio
import gc
import logging
import signal
from datetime import timedelta
from typing import Annotated

import typer

from gisila.beat import Beat, MirroredBeat
from gisila.cli.loading import load
from gisila.cli.operating import connect
from gisila.cli.options import HttpPort, LogFormat, LogLevel, Namespace, RedisUrl, duration_option
from gisila.cli.output import CommandError
from gisila.logs import configure_logging
from gisila.operating.metrics import namespace_metrics
from gisila.operating.sampling import sampling
from gisila.probes import serve_probes

log = logging.getLogger("gisila.beat")


def command(
    target: Annotated[
        str | None, typer.Argument(metavar="[MODULE:BEAT]", help="Where the Beat is, like shop:beat.")
    ] = None,
    lock_ttl: Annotated[
        timedelta | None, duration_option("How long a silent leader keeps the lock.", "30s, or the Beat's own")
    ] = None,
    events: Annotated[bool, typer.Option("--events", help="Report an event for each run that is sent.")] = False,
    redis_url: RedisUrl = None,
    namespace: Namespace = None,
    http_port: HttpPort = None,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
) -> None:
    """Fire a Beat from code, or else the mirrored schedules. SIGTERM or Ctrl-C hands over to a standby at once."""
    if lock_ttl is not None and not lock_ttl:
        raise CommandError("--lock-ttl must be longer than zero")
    configure_logging(log_format, log_level)
    beat = load(target, Beat) if target else MirroredBeat(connect())
    beat.lock_ttl = lock_ttl or beat.lock_ttl
    source = beat.source
    source.emits_events |= events
    subject = f"{len(beat.entries)} entries" if isinstance(beat, Beat) else "the mirrored schedules"
    log.info("%s starts for %s in %s on %s", beat.id, subject, source.store.namespace, source.store.endpoint)
    gc.freeze()  # what the imports made never needs scanning again
    store = source.store.sibling(patience=2)  # well within a scrape's timeout
    probes = serve_probes(
        http_port,
        live=beat.why_not_live,
        ready=beat.why_not_ready,
        metrics=lambda: namespace_metrics(store),
        namespace=store.namespace,
    )
    with probes, sampling(store):
        asyncio.run(_fire(beat))


async def _fire(beat: Beat | MirroredBeat) -> None:
    loop = asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(beat.stop_soon))
    await beat.run()
