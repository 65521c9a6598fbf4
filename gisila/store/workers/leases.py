"""Workers and their leases. Each worker has one lease, which covers every task that it has claimed."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gisila.protocol.message import encode
from gisila.store.request import Op, Script, pairs, wake
from gisila.store.workers.catalog import LOCAL, Catalog, revision_of

_REGISTER = Script("workers/register")
_RENEW = Script("workers/renew")
_RECOVER = Script("workers/recover")
_RETIRE = Script("workers/retire")
_READ = Script("workers/read")


class Identity(Struct):
    host: str = ""
    pid: int = 0
    pool: str = ""
    pod: str = ""
    concurrency: int = 0
    version: str = ""


class RunningTask(Struct):
    id: str
    task: str
    queue: str
    seconds: float


class Activity(Struct, omit_defaults=True):
    running: list[RunningTask] = []  # the longest-running few
    draining: bool = False


class WorkerRecord(Struct):
    id: str
    identity: Identity
    activity: Activity  # as of its last heartbeat
    queues: list[str]
    held: int
    since: int
    lease: int
    is_expired: bool
    is_retired: bool


class Renewal(NamedTuple):
    revoked: list[str]
    expired: dict[str, int]  # worker -> the length of its lease
    is_sampler: bool  # one worker samples the queues for all
    had_lapsed: bool  # by Redis's clock, which may have jumped for every worker


class RecoveryCause(Struct):
    """Why a worker's tasks go back. Only a crash counts against them."""

    note: str
    is_crash: bool = True


def expiry_of(worker: str) -> RecoveryCause:
    return RecoveryCause(f"worker {worker} stopped renewing its lease")


def register(
    worker: str, lease: int, queues: Sequence[str], identity: Identity, catalog: Catalog | None = None
) -> Op[None]:
    revision = () if catalog is None else revision_of(identity.pool or f"{LOCAL}{','.join(queues)}", catalog)
    yield _REGISTER(worker, lease, encode(queues), encode(identity), *revision)


def renew(
    worker: str, number: int, activity: Activity, counters: dict[str, dict[str, int]], wait: float = 0
) -> Op[Renewal]:
    """With `wait`, first blocks until a held task is revoked. Counters are added once for each `number`."""
    revoked, expired, is_sampler, had_lapsed = yield _RENEW(
        worker, number, encode(activity), encode(counters), wakeups=[f"heartbeat:{worker}"], wait=wait
    )
    lengths = {other: int(lease) for other, lease in pairs(expired).items()}
    return Renewal([each.decode() for each in revoked], lengths, bool(is_sampler), bool(had_lapsed))


def interrupt_renewal(worker: str) -> Op[None]:
    return wake(f"heartbeat:{worker}")


def recover(worker: str, cause: RecoveryCause, *, only_if_expired: bool = False) -> Op[int]:
    """Ends a lease and puts its tasks back at the head of their queues. Returns how many went back."""
    count, has_more = 0, True
    while has_more:
        returned, has_more = yield _RECOVER(worker, int(only_if_expired), encode(cause))
        count += returned
    return count


def recover_expired(worker: str, lease_ms: int, connected_seconds: float) -> Op[int]:
    """Recovers a worker whose lease has run out, unless it has since renewed it. Returns how many tasks went back.

    It does nothing until the caller has been connected for the lease's whole length. Redis itself may have been
    away, and then the worker has had no chance to renew.
    """
    if connected_seconds < lease_ms / 1000:
        return 0
    return (yield from recover(worker, expiry_of(worker), only_if_expired=True))


def retire(worker: str, milliseconds: int) -> Op[int | None]:
    """Stops the worker from claiming for that long; zero lets it claim again.

    Returns how many tasks it holds, or None if it is gone.
    """
    held: int | None = yield _RETIRE(worker, milliseconds)
    return held


def list_workers() -> Op[list[WorkerRecord]]:
    now, *rows = yield _READ("workers")
    workers = []
    for worker, expiry, flat, held in rows:
        fields = pairs(flat)
        workers.append(
            WorkerRecord(
                id=worker.decode(),
                identity=msgspec.json.decode(fields.get("identity", b"{}"), type=Identity),
                activity=msgspec.json.decode(fields.get("activity", b"{}"), type=Activity),
                queues=msgspec.json.decode(fields.get("queues", b"[]")),
                held=held,
                since=int(fields.get("since", 0)),
                lease=int(fields.get("lease", 0)),
                is_expired=float(expiry) <= now,
                is_retired=int(fields.get("retired", 0)) > now,
            )
        )
    return workers
