"""One operator replica: it always watches, and reconciles while it holds the Lease."""

import asyncio
import logging
import signal
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

from prometheus_client.core import Metric

from gisila.monitoring.probes import serve_probes
from gisila_operator.controllers.manager import Controller
from gisila_operator.runtime.cache import Cache
from gisila_operator.runtime.client import Credentials, Kube
from gisila_operator.runtime.lease import Lease
from gisila_operator.runtime.metrics import LEADER, resource_metrics
from gisila_operator.settings import OperatorConfig
from gisila_operator.watch import Watcher

log = logging.getLogger(__name__)

_RECURSION_LIMIT = 11_000  # the API server stores JSON 10,000 levels deep, and one such object must not end a LIST
_RESOLVER_THREADS = 64  # asyncio's few could all be held by one queue's hanging DNS lookups


async def run(settings: OperatorConfig) -> None:
    sys.setrecursionlimit(_RECURSION_LIMIT)
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_RESOLVER_THREADS))
    credentials = await Credentials.load()
    async with aclosing(Kube(credentials)) as election_kube:
        lease = Lease(election_kube, settings.lease_namespace, settings.lease_name, settings.lease_duration)
        async with aclosing(Kube(credentials, before_write=lease.check)) as kube:
            replica = Replica(settings, credentials, kube, lease)
            with serve_probes(
                settings.http_port, live=replica.why_not_live, ready=replica.why_not_ready, metrics=replica.metrics
            ):
                await replica.run()


class Replica:
    def __init__(self, settings: OperatorConfig, credentials: Credentials, kube: Kube, lease: Lease) -> None:
        self._settings = settings
        self._kube = kube
        self._lease = lease
        self._cache = Cache()
        self._watcher = Watcher(settings, credentials, kube, self._cache)
        self._has_started = False

    def metrics(self) -> Iterable[Metric]:
        return resource_metrics(self._cache)

    def why_not_ready(self) -> str | None:
        return self._watcher.unopened_watch() or self._watcher.stale_watch(timeouts=1.5)

    def why_not_live(self) -> str | None:
        """A restart mends a wedged loop or watch, but not an API server that is away."""
        if not self._has_started:
            return None
        now, duration = time.monotonic(), self._settings.lease_duration
        if now - self._lease.tried_at > 4 * duration:
            return f"the event loop has not run for {now - self._lease.tried_at:.0f} s"
        return self._watcher.stale_watch(timeouts=5) if now - self._lease.answered_at < duration else None

    async def run(self) -> None:
        """Until SIGTERM or SIGINT."""
        stop = asyncio.Event()
        listing = asyncio.create_task(self._watcher.list_everything())
        for number in (signal.SIGTERM, signal.SIGINT):  # until kopf takes them over
            asyncio.get_running_loop().add_signal_handler(number, listing.cancel)
        await asyncio.wait([listing])
        if listing.cancelled():
            return
        listing.result()
        self._has_started = True

        duties = [asyncio.create_task(duty) for duty in (self._lead(), self._watcher.list_periodically())]
        for duty in duties:
            duty.add_done_callback(lambda _: stop.set())

        async def resign() -> None:
            for duty in duties:
                duty.cancel()
            await asyncio.wait(duties)
            await self._lease.release()

        await self._watcher.watch(stop, resign)
        for duty in duties:
            if not duty.cancelled():
                duty.result()

    async def _lead(self) -> None:
        while True:
            await self._lease.acquire()
            log.info("Leading as %s", self._lease.identity)
            async with aclosing(Controller(self._settings, self._lease, self._kube, self._cache)):
                with LEADER.track_inprogress():
                    await self._lease.hold()
            log.warning("Lost the Lease; standing by")
