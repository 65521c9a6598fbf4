"""What a handler knows about its run."""

import logging
from datetime import datetime, timedelta
from time import perf_counter
from typing import Any, NoReturn

from gisila.errors import RetryTask, StoreFull
from gisila.protocol.message import Message
from gisila.tasks.definition import Task
from gisila.times import Duration, from_epoch_ms, to_timedelta

TASK_LOGGER = logging.getLogger("gisila.task")


class TaskContext:
    """What a handler knows about its run. It gets one if its first parameter is `ctx`, or has this annotation."""

    # The defaults live on the class, since most runs never change them.
    logger: logging.Logger = TASK_LOGGER
    """A standard logger. The worker adds the task's id and name to each record."""
    is_abandoned = False
    """The worker stopped waiting: the hard limit passed, the lease was lost, or drain time ran out."""
    is_revoked = False
    """The task was revoked, so it ends as `revoked` whatever the handler returns."""
    is_draining = False
    """The worker is stopping, and waits for this run only until its drain timeout."""
    queue: str
    """The queue that the task came from."""

    def __init__(self, definition: Task, message: Message, queue: str, now: int) -> None:
        self.definition = definition
        self.message = message
        self.queue = queue
        self.claimed_at = now
        self.timer_start = perf_counter()

    @property
    def id(self) -> str:
        """The task's id, which stays the same across retries."""
        return self.message.id

    @property
    def task(self) -> str:
        """The task's name."""
        return self.message.task

    @property
    def args(self) -> list[Any]:
        """The positional arguments, as plain JSON."""
        return self.message.args

    @property
    def kwargs(self) -> dict[str, Any]:
        """The keyword arguments, as plain JSON."""
        return self.message.kwargs

    def arg(self, index: int) -> Any:
        """That argument, or None if there are not so many."""
        return self.args[index] if 0 <= index < len(self.args) else None

    @property
    def headers(self) -> dict[str, Any]:
        """The headers that the caller sent."""
        return self.message.headers

    @property
    def retries(self) -> int:
        """How many retries there have been: 0 on the first attempt."""
        return self.message.retries

    @property
    def max_retries(self) -> int:
        """The call's limit on retries, or else the task's."""
        return self.definition.max_retries if self.message.max_retries is None else self.message.max_retries

    @property
    def can_retry(self) -> bool:
        """Whether a retry is left."""
        return self.retries < self.max_retries

    def will_retry(self, error: BaseException) -> bool:
        """Whether the task runs again if its handler raises this."""
        return self.can_retry and (isinstance(error, RetryTask) or self.definition.retries_on(error))

    @property
    def deliveries(self) -> int:
        """1, or more if this attempt was interrupted before."""
        return self.message.deliveries

    @property
    def started_at(self) -> datetime:
        """When the worker claimed the task for this run."""
        return from_epoch_ms(self.claimed_at)

    @property
    def scheduled_at(self) -> datetime | None:
        """The slot of a scheduled run."""
        return None if self.message.slot is None else from_epoch_ms(self.message.slot)

    @property
    def soft_time_limit(self) -> timedelta | None:
        """The task's soft time limit, if it has one."""
        return self.definition.soft_time_limit

    @property
    def soft_time_limit_exceeded(self) -> bool:
        """Whether this run has passed its soft time limit."""
        limit = self.soft_time_limit
        return limit is not None and perf_counter() - self.timer_start >= limit.total_seconds()

    def retry(self, countdown: Duration | None = None, cause: object = None) -> NoReturn:
        """Ends this attempt. The task runs again after `countdown` or its backoff, or fails if it cannot retry."""
        request = RetryTask(None if countdown is None else to_timedelta(countdown, "countdown"), cause)
        if isinstance(cause, BaseException):
            raise request from cause
        raise request

    @property
    def depth(self) -> int:
        """For the worker, not for handlers."""
        return self.message.depth

    def note_no_room(self, error: StoreFull) -> None:
        """For the worker, not for handlers: one of this run's calls waits for room in Redis."""

    def mark_abandoned(self) -> None:
        """For the worker, not for handlers."""
        self.is_abandoned = True
