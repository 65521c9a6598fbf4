"""Keeps the cache current: kopf's watches bring changes at once, and a periodic LIST brings what they missed."""

import asyncio
import logging
import math
import time
from contextlib import suppress

import aiohttp

from gisila_operator.config import OperatorConfig
from gisila_operator.kinds import WATCHED, Kind, Object, ref_of
from gisila_operator.runtime.cache import Cache
from gisila_operator.runtime.client import UNREACHABLE, ApiClient, ApiError, Credentials, collection_path

log = logging.getLogger(__name__)


class Informer:
    def __init__(self, config: OperatorConfig, credentials: Credentials, api: ApiClient, cache: Cache) -> None:
        self._config = config
        self._credentials = credentials
        self._api = api
        self._cache = cache
        self._streams = [(kind, namespace) for kind in WATCHED for namespace in config.watch_namespaces or [None]]
        self._started_at = time.monotonic()
        self._opened_at = {collection_path(*stream): -math.inf for stream in self._streams}
        self._has_gap = asyncio.Event()

    def stale_watch(self, timeouts: float) -> str | None:
        """Every watch is reopened once per watch timeout. Names one that has not been for that many."""
        path, opened_at = min(self._opened_at.items(), key=lambda item: item[1])
        age = time.monotonic() - max(opened_at, self._started_at)
        is_stale = age > timeouts * self._config.watch_timeout
        return f"the watch of {path} has not been renewed for {age:.0f} s" if is_stale else None

    def unopened_watch(self) -> str | None:
        return next((f"not yet watching {path}" for path, at in self._opened_at.items() if at == -math.inf), None)

    async def list_everything(self) -> None:
        """Returns when the cache is complete, which it cannot be before the CRDs exist."""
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
                await asyncio.wait_for(self._has_gap.wait(), self._config.resync_period)
            self._has_gap.clear()
            await self.list_everything()

    def observe(self, body: Object, *, is_deleted: bool) -> None:
        if is_deleted:
            self._cache.remove(body)
        else:
            self._cache.put(body)

    def new_watch_session(self) -> aiohttp.ClientSession:
        """For kopf. Its requests tell us when a watch is opened, and when one could not resume."""
        return self._credentials.new_session(self._note_request)

    async def _list(self, kind: Kind, namespace: str | None) -> None:
        listed = set()
        async for page in self._api.pages(kind, namespace, WATCHED[kind]):
            for body in page["items"]:
                listed.add(ref_of(body))
                self._cache.put(body)
        self._cache.keep_only(kind, namespace, listed, int(page["metadata"]["resourceVersion"]))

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
