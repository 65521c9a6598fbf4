"""Keeps the cache current: kopf's watches bring changes at once, and a periodic LIST brings what they missed."""

import asyncio
import itertools
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, cast

import aiohttp
import kopf

from gisila_operator.kinds import WATCHED, Kind, Object, ref_of
from gisila_operator.runtime.cache import Cache
from gisila_operator.runtime.client import PAGE_SIZE, UNREACHABLE, ApiError, Credentials, Kube, collection_path
from gisila_operator.settings import OperatorConfig

log = logging.getLogger(__name__)


class Watcher:
    def __init__(self, settings: OperatorConfig, credentials: Credentials, kube: Kube, cache: Cache) -> None:
        self._settings = settings
        self._credentials = credentials
        self._kube = kube
        self._cache = cache
        self._streams = [(kind, namespace) for kind in WATCHED for namespace in settings.watch_namespaces or [None]]
        self._started_at = time.monotonic()
        self._opened_at = {collection_path(*stream): -math.inf for stream in self._streams}
        self._has_gap = asyncio.Event()

    def stale_watch(self, timeouts: float) -> str | None:
        """Every watch is reopened once per watch timeout. Names one that has not been for that many."""
        path, opened_at = min(self._opened_at.items(), key=lambda item: item[1])
        age = time.monotonic() - max(opened_at, self._started_at)
        is_stale = age > timeouts * self._settings.watch_timeout
        return f"the watch of {path} has not been renewed for {age:.0f} s" if is_stale else None

    def unopened_watch(self) -> str | None:
        return next((f"not yet watching {path}" for path, at in self._opened_at.items() if at == -math.inf), None)

    async def list_everything(self) -> None:
        """Returns when the cache is complete."""
        for kind, namespace in self._streams:
            while True:
                try:
                    await self._list(kind, namespace)
                    break
                except (ApiError, *UNREACHABLE) as error:
                    log.warning("Could not list %s, will try again: %r", collection_path(kind, namespace), error)
                    await asyncio.sleep(2)

    async def list_periodically(self) -> None:
        """Also when a watch could not resume: kopf then lists again, but reports nothing that has gone meanwhile."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_gap.wait(), self._settings.resync_period)
            self._has_gap.clear()
            await self.list_everything()

    async def watch(self, stop: asyncio.Event, on_stop: Callable[[], Awaitable[None]]) -> None:
        """Runs kopf until `stop` or SIGTERM. After `on_stop`, it waits five seconds for any task that is still running.

        Call it once the CRDs exist: kopf looks for them only once, because watching for them needs a ClusterRole.
        """

        async def clean_up(**_: Any) -> None:
            await on_stop()

        registry = kopf.OperatorRegistry()
        kopf.on.cleanup(registry=registry)(clean_up)
        kopf.on.login(registry=registry)(self._log_in)
        for kind in WATCHED:
            kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=registry)(self._on_event)
        await kopf.operator(
            registry=registry,
            settings=self._kopf_settings(),
            standalone=True,  # kopf's peering is no lock; the Lease is
            identity=cast(Any, "gisila"),  # or it asks for the name of a user who may have none
            clusterwide=not self._settings.watch_namespaces,
            namespaces=self._settings.watch_namespaces,
            stop_flag=stop,
        )

    async def _list(self, kind: Kind, namespace: str | None) -> None:
        listed = set()
        async for page in self._kube.pages(kind, namespace, WATCHED[kind]):
            for body in page["items"]:
                listed.add(ref_of(body))
                self._cache.put(body)
        self._cache.keep_only(kind, namespace, listed, int(page["metadata"]["resourceVersion"]))

    async def _on_event(self, event: Any, **_: Any) -> None:
        body: Object = event["object"]
        if event["type"] == "DELETED":
            self._cache.remove(body)
        else:
            self._cache.put(body)

    async def _log_in(self, **_: Any) -> kopf.AiohttpSession:
        session = self._credentials.new_session(self._note_request)
        return kopf.AiohttpSession(server=self._credentials.server, aiohttp_session=session)

    async def _note_request(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        response = await send(request)
        for path in filter(request.url.path.endswith, self._opened_at if response.ok else ()):
            if "watch" in request.url.query:
                self._opened_at[path] = time.monotonic()
            elif self._opened_at[path] > -math.inf:
                self._has_gap.set()
        return response

    def _kopf_settings(self) -> kopf.OperatorSettings:
        settings = kopf.OperatorSettings()
        settings.scanning.disabled = True
        settings.posting.enabled = False
        settings.persistence.diffbase_storage = _NoDiffBase()
        settings.queueing.idle_timeout = 0.1  # kopf keeps a task for each object that long
        settings.queueing.exit_timeout = 0.2
        settings.networking.connect_timeout = 5
        settings.networking.request_timeout = 30
        settings.networking.error_backoffs = itertools.repeat(2)  # outlast an outage, instead of crashing
        # The server ends each watch a little before we would. One that a proxy holds open is then known to be dead.
        settings.watching.client_timeout = self._settings.watch_timeout
        settings.watching.server_timeout = max(1, int(self._settings.watch_timeout * 0.85))
        settings.watching.chunk_size = PAGE_SIZE
        for kind, selector in WATCHED.items():
            if selector:
                settings.watching.label_selectors[kind.api_version, kind.plural] = selector
        return settings


class _NoDiffBase(kopf.DiffBaseStorage):
    """Spares kopf a deep copy of every object, for a comparison that nothing here uses."""

    def build(self, **_: Any) -> Any:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None
