"""One replica of the operator: it always watches, and reconciles while it holds the Lease."""

import asyncio
import logging
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, aclosing
from functools import partial
from typing import Self

from gisila.monitoring.probes import serve_probes
from gisila_operator.config import OperatorConfig
from gisila_operator.controllers.manager import Manager
from gisila_operator.runtime.cache import Cache
from gisila_operator.runtime.client import ApiClient, Credentials
from gisila_operator.runtime.informer import Informer
from gisila_operator.runtime.lease import Lease
from gisila_operator.runtime.metrics import LEADER, resource_metrics

log = logging.getLogger(__name__)

_RECURSION_LIMIT = 11_000  # the API server stores JSON 10,000 levels deep, and one such object must not end a LIST
_RESOLVER_THREADS = 64  # asyncio's few could all be held by one queue's hanging DNS lookups


class Replica:
    def __init__(self, config: OperatorConfig, credentials: Credentials) -> None:
        self.config = config
        self.server = credentials.server
        election_api = ApiClient(credentials)  # with connections of its own, so that no renewal waits for a reconciler
        self._lease = Lease(election_api, config.lease_namespace, config.lease_name, config.lease_duration)
        self._api = ApiClient(credentials, before_write=self._lease.check)
        self._cache = Cache()
        self.informer = Informer(config, credentials, self._api, self._cache)
        self._loops: list[asyncio.Task[None]] = []
        self._exit_stack = AsyncExitStack()
        self._exit_stack.push_async_callback(election_api.aclose)
        self._exit_stack.push_async_callback(self._api.aclose)

    @classmethod
    async def open(cls, config: OperatorConfig) -> Self:
        """Loads the credentials, and starts to serve the probes and metrics."""
        sys.setrecursionlimit(_RECURSION_LIMIT)
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_RESOLVER_THREADS))
        self = cls(config, await Credentials.load())
        async with self._exit_stack as stack:  # closes it only if the block fails
            metrics = partial(resource_metrics, self._cache)
            stack.enter_context(
                serve_probes(config.http_port, live=self._why_not_live, ready=self._why_not_ready, metrics=metrics)
            )
            self._exit_stack = stack.pop_all()
        return self

    async def start(self) -> None:
        """Fills the cache, and then stands for election."""
        async with self._exit_stack as stack:  # kopf runs no clean-up after a start-up that was interrupted
            await self.informer.list_everything()
            self._exit_stack = stack.pop_all()
        self._loops = [asyncio.create_task(loop) for loop in (self._lead(), self.informer.list_periodically())]
        for loop in self._loops:
            loop.add_done_callback(_stop_kopf_on_failure)

    async def stop(self) -> None:
        """Raises the error that ended one of the loops, if any did."""
        async with self._exit_stack:
            for loop in self._loops:
                loop.cancel()
            await asyncio.wait(self._loops)
            await self._lease.release()
        for loop in self._loops:
            if not loop.cancelled():
                loop.result()

    async def _lead(self) -> None:
        while True:
            await self._lease.acquire()
            log.info("Leading as %s", self._lease.identity)
            async with aclosing(Manager(self.config, self._lease, self._api, self._cache)):
                with LEADER.track_inprogress():
                    await self._lease.hold()
            log.warning("Lost the Lease; standing by")

    def _why_not_ready(self) -> str | None:
        return self.informer.unopened_watch() or self.informer.stale_watch(timeouts=1.5)

    def _why_not_live(self) -> str | None:
        """A restart mends a wedged loop or watch, but not an API server that is away."""
        if not self._loops:
            return None
        now, duration = time.monotonic(), self.config.lease_duration
        if now - self._lease.tried_at > 4 * duration:
            return f"the event loop has not run for {now - self._lease.tried_at:.0f} s"
        return self.informer.stale_watch(timeouts=5) if now - self._lease.answered_at < duration else None


def _stop_kopf_on_failure(loop: asyncio.Task[None]) -> None:
    if not loop.cancelled():
        signal.raise_signal(signal.SIGTERM)  # `kopf run` offers its handlers no other way
