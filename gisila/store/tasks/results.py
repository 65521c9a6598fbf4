"""Reading a task's state, and waiting for its result."""

import time
from collections.abc import Sequence

from msgspec import Struct

from gisila.message import Message, Result, State, decode_message, decode_result, new_id
from gisila.store.request import Op, Script, pairs

WATCH_SECONDS = 3.0  # how often a waiter repeats its watch, which also makes up for a lost notice
_WATCH_LIFETIME = 10_000
_JOIN_PAGE = 1000
_INSPECT = Script("tasks/inspect_task")
_WATCH = Script("tasks/watch_results")
_FORGET = Script("tasks/forget_result")
_READ_JOIN = Script("tasks/read_join")


class TaskRecord(Struct):
    """A task in a ready list cannot be found by id, so `pending` also covers an id that is unknown or expired."""

    state: State
    result: Result | None = None
    message: Message | None = None
    queue: str | None = None
    worker: str | None = None


def inspect_task(task_id: str) -> Op[TaskRecord]:
    match (yield _INSPECT(task_id)):
        case [b"finished", record]:
            result = decode_result(record)
            return TaskRecord(result.state, result)
        case [b"claimed", raw, queue, worker]:
            return TaskRecord(State.STARTED, None, decode_message(raw), queue.decode(), worker.decode())
        case [b"parked", raw, queue]:
            message = decode_message(raw)
            return TaskRecord(State.RETRY if message.retries else State.SCHEDULED, None, message, queue.decode())
    return TaskRecord(State.PENDING)


def watch(inbox: str, task_ids: Sequence[str], wait: float = 0) -> Op[dict[str, bytes]]:
    """Watches at most 1,000 tasks. Gives the results of those, and of ones watched earlier, that have finished.

    Past about 4 MiB, large results come empty: watch those again.
    """
    return pairs((yield _WATCH(inbox, _WATCH_LIFETIME, *task_ids, bells=[f"inbox:{inbox}"], wait=wait)))


def wait_for_result(task_id: str, timeout: float | None) -> Op[bytes | None]:
    inbox, wait = new_id(), 0.0
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while not (finished := (yield from watch(inbox, [task_id], wait))):
        wait = min(WATCH_SECONDS, deadline - time.monotonic())
        if wait <= 0:
            return None
    return finished[task_id]


def forget_result(task_id: str) -> Op[None]:
    yield _FORGET(task_id)


def read_join(fork: str, size: int) -> Op[Result | list[bytes | None]]:
    """The outcome of a group's branch that did not succeed, or else each branch's result."""
    [failure] = yield _READ_JOIN(fork, "failure")
    if failure:
        return decode_result(failure)
    parts: list[bytes | None] = []
    for first in range(0, size, _JOIN_PAGE):
        parts += yield _READ_JOIN(fork, *range(first, min(first + _JOIN_PAGE, size)))
    return parts
