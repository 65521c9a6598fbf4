"""Leader election on a Kubernetes Lease.

Each process measures time on its own monotonic clock. A leader counts from before it sent its last renewal, and stops
after two thirds of the duration. A standby counts the whole duration from when it saw that renewal.
"""

import asyncio
import logging
import math
import socket
import time
import uuid
from datetime import UTC, datetime

from gisila_operator.kinds import LEASE, Object, Ref
from gisila_operator.runtime.client import UNREACHABLE, ApiClient, ApiError

log = logging.getLogger(__name__)


class NotLeading(Exception):
    pass


class Lease:
    def __init__(self, api: ApiClient, namespace: str, name: str, duration: float) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self.tried_at = self.answered_at = time.monotonic()
        self._api = api
        self._ref = Ref(LEASE, namespace, name)
        self._duration = duration
        self._leads_until = -math.inf
        self._seen: Object | None = None
        self._seen_at = -math.inf

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._leads_until

    def check(self) -> None:
        """Called before each write: a process that was stopped and continued may not yet have noticed its loss."""
        if not self.is_held:
            raise NotLeading("this replica does not hold the Lease")

    async def acquire(self) -> None:
        while not await self._try():  # noqa: ASYNC110
            await asyncio.sleep(self._duration / 15)

    async def hold(self) -> None:
        """Renews the Lease, and returns when this process must stop acting."""
        while self.is_held:
            try:
                async with asyncio.timeout(self._leads_until - time.monotonic()):
                    await asyncio.sleep(self._duration / 7.5)
                    await self._try()
            except TimeoutError:
                break
        self._leads_until = -math.inf

    async def release(self) -> None:
        """Lets a standby take over at once. Call it only when nothing is acting any more."""
        self._leads_until = -math.inf
        try:
            async with asyncio.timeout(2):
                lease = await self._api.get(self._ref)
                if lease and lease["spec"].get("holderIdentity") == self.identity:
                    await self._api.replace(self._ref, lease | {"spec": lease["spec"] | {"holderIdentity": ""}})
        except (ApiError, *UNREACHABLE) as error:
            log.warning("Could not release the Lease, so it will expire instead: %r", error)

    async def _try(self) -> bool:
        self.tried_at = started = time.monotonic()
        try:
            async with asyncio.timeout(self._duration / 4):
                is_ours = await self._take_or_renew()
        except (ApiError, *UNREACHABLE) as error:
            if not (isinstance(error, ApiError) and error.code == 409):  # another replica was quicker
                log.warning("Could not take or renew %s: %r", self._ref, error)
            return False
        self.answered_at = time.monotonic()
        self._leads_until = started + self._duration * 2 / 3 if is_ours else -math.inf
        return is_ours

    async def _take_or_renew(self) -> bool:
        lease = await self._api.get(self._ref)
        spec = lease.get("spec", {}) if lease else {}
        if spec != self._seen:
            self._seen, self._seen_at = spec, time.monotonic()
        holder = spec.get("holderIdentity")
        if holder and holder != self.identity and time.monotonic() < self._seen_at + spec["leaseDurationSeconds"]:
            return False
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        ours = {"holderIdentity": self.identity, "leaseDurationSeconds": math.ceil(self._duration), "renewTime": now}
        if holder != self.identity:
            ours |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        if lease:
            await self._api.replace(self._ref, lease | {"spec": spec | ours})  # fenced by its resourceVersion
        else:
            metadata = {"name": self._ref.name, "namespace": self._ref.namespace}
            await self._api.create(LEASE, {"metadata": metadata, "spec": ours})
        return True
