"""Checks a worker's options, and gives them their defaults."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from gisila.errors import ArgumentError
from gisila.names import DEFAULT_QUEUE, check_name
from gisila.times import Duration, to_seconds

MAX_CONCURRENCY = 10_000
QueueOrder = Literal["Priority", "RoundRobin"]


class WorkerOptions(TypedDict, total=False):
    """The options of a worker."""

    queues: Sequence[str]
    queue_order: QueueOrder
    concurrency: int
    lease: Duration
    drain_timeout: Duration
    unknown_task_wait: Duration
    events: bool
    pool: str
    pod: str


class WorkerSettings:
    """Durations are in seconds."""

    def __init__(
        self,
        *,
        queues: Sequence[str] = (DEFAULT_QUEUE,),
        queue_order: QueueOrder = "Priority",
        concurrency: int = 16,
        lease: Duration = 15,
        drain_timeout: Duration = 30,
        unknown_task_wait: Duration = 3600,
        events: bool = False,
        pool: str = "",
        pod: str = "",
    ) -> None:
        if isinstance(queues, str) or not queues:
            raise ArgumentError(f"queues is a list of at least one name, not {queues!r}")
        if queue_order not in ("Priority", "RoundRobin"):
            raise ArgumentError(f"queue_order is Priority or RoundRobin, not {queue_order!r}")
        if type(concurrency) is not int or not 1 <= concurrency <= MAX_CONCURRENCY:
            raise ArgumentError(f"concurrency is 1 to {MAX_CONCURRENCY:,}, not {concurrency!r}")
        if to_seconds(lease, "lease") < 1:
            raise ArgumentError(f"lease is at least 1 s, not {to_seconds(lease):g} s")
        self.queues = [check_name(queue, "queue") for queue in dict.fromkeys(queues)]
        self.round_robin = queue_order == "RoundRobin"
        self.concurrency = concurrency
        self.lease = to_seconds(lease)
        self.drain_timeout = to_seconds(drain_timeout, "drain_timeout")
        self.unknown_task_wait = to_seconds(unknown_task_wait, "unknown_task_wait")
        self.events = events
        self.pool = pool
        self.pod = pod
