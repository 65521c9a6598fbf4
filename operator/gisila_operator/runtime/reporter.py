"""Writes status and Events."""

import logging
import uuid
from collections.abc import Iterable
from datetime import UTC, datetime

import msgspec

from gisila.resources.status import Status
from gisila_operator.kinds import EVENT, Object, ref_of
from gisila_operator.runtime.cache import Cache
from gisila_operator.runtime.client import UNREACHABLE, ApiError, Kube
from gisila_operator.runtime.conditions import Finding, Notice, S, Verdict, fit_to_show, is_transition, with_findings

log = logging.getLogger(__name__)


def status_of(body: Object, model: type[S]) -> S:
    """Apart from the spec, so that a spec that cannot be read can still be reported on."""
    return msgspec.convert(body.get("status", {}), model)


class Reporter:
    def __init__(self, kube: Kube, cache: Cache) -> None:
        self._kube = kube
        self._cache = cache

    async def report(
        self,
        body: Object,
        status: Status,
        verdict: Verdict,
        findings: Iterable[Finding] = (),
        notices: Iterable[Notice] = (),
    ) -> None:
        """Writes `status` with the verdict's conditions if that changes anything, and an Event if the verdict did."""
        before = status_of(body, type(status))
        findings = [*verdict.findings(), *findings]
        after = with_findings(status, body["metadata"]["generation"], findings, datetime.now(UTC))
        if after != before:
            transition = [verdict.notice()] if is_transition(before, verdict) else []
            await self.write(body, after, [*transition, *notices])

    async def write(self, body: Object, status: Status, notices: Iterable[Notice]) -> None:
        ref, uid = ref_of(body), body["metadata"]["uid"]
        try:
            self._cache.put(await self._kube.write_status(ref, uid, status.to_object()))
        except ApiError as error:
            if error.code == 404:
                return
            raise
        for notice in notices:
            await self.announce(body, notice)

    async def announce(self, body: Object, notice: Notice) -> None:
        """An Event that cannot be written is only logged, since the status says the same."""
        ref, message = ref_of(body), fit_to_show(notice.message)
        log.log(logging.WARNING if notice.type == "Warning" else logging.INFO, "%s: %s", ref, message)
        now = datetime.now(UTC).isoformat(timespec="seconds")
        subject = {key: body["metadata"][key] for key in ("namespace", "name", "uid")}
        event = {
            "metadata": {"namespace": ref.namespace, "name": f"{ref.name[:220].rstrip('.-')}.{uuid.uuid4().hex}"},
            "involvedObject": {"apiVersion": ref.kind.api_version, "kind": ref.kind.name, **subject},
            "type": notice.type,
            "reason": notice.reason,
            "message": message,
            "source": {"component": "gisila-operator"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        try:
            await self._kube.create(EVENT, event)
        except (ApiError, *UNREACHABLE) as error:
            log.warning("Could not write an Event for %s: %r", ref, error)
