"""Writes status and Events."""

import logging
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from gisila.resources.status import Status
from gisila_operator.kinds import EVENT, Object, ref_of
from gisila_operator.runtime.cache import Cache
from gisila_operator.runtime.client import UNREACHABLE, ApiClient, ApiError
from gisila_operator.runtime.conditions import (
    ConditionUpdate,
    KubernetesEvent,
    Readiness,
    S,
    fit_to_show,
    is_transition,
    with_conditions,
)
from gisila_operator.runtime.logs import object_logger

log = logging.getLogger(__name__)


def status_of(body: Object, model: type[S]) -> S:
    """Apart from the spec, so that a spec that cannot be read can still be reported on."""
    return msgspec.convert(body.get("status", {}), model)


class Reporter:
    def __init__(self, api: ApiClient, cache: Cache) -> None:
        self._api = api
        self._cache = cache

    async def report(
        self,
        body: Object,
        status: Status,
        readiness: Readiness,
        updates: Iterable[ConditionUpdate] = (),
        events: Iterable[KubernetesEvent] = (),
    ) -> None:
        """Writes `status` with those conditions if that changes anything, and an Event if readiness did."""
        before = status_of(body, type(status))
        updates = [*readiness.conditions(), *updates]
        after = with_conditions(status, body["metadata"]["generation"], updates, datetime.now(UTC))
        if after != before:
            transition = [readiness.event()] if is_transition(before, readiness) else []
            await self.write(body, after, [*transition, *events])

    async def write(self, body: Object, status: Status, events: Iterable[KubernetesEvent]) -> None:
        ref, uid = ref_of(body), body["metadata"]["uid"]
        try:
            self._cache.put(await self._api.write_status(ref, uid, status.to_object()))
        except ApiError as error:
            if error.code == 404:
                return
            raise
        for event in events:
            await self.announce(body, event)

    async def announce(self, body: Object, event: KubernetesEvent) -> None:
        """An Event that cannot be written is only logged, since the status says the same."""
        ref, message = ref_of(body), fit_to_show(event.message)
        logger = object_logger(log, ref, body["metadata"]["uid"])
        logger.log(logging.WARNING if event.type == "Warning" else logging.INFO, "%s", message)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        subject = {key: body["metadata"][key] for key in ("namespace", "name", "uid")}
        manifest = {
            "metadata": {"namespace": ref.namespace, "name": f"{ref.name[:220].rstrip('.-')}.{uuid.uuid4().hex}"},
            "involvedObject": {"apiVersion": ref.kind.api_version, "kind": ref.kind.name, **subject},
            "type": event.type,
            "reason": event.reason,
            "message": message,
            "source": {"component": "gisila-operator"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self._api.create(EVENT, manifest)
        except (ApiError, *UNREACHABLE) as error:
            logger.warning("Could not write an Event: %r", error)
