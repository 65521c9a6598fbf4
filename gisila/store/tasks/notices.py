"""Notices, which carry final outcomes to `on_finished` hooks. _notices.lua says how they are stored."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from gisila.protocol.message import UNREADABLE, Failure, State, decode_result
from gisila.store.request import Op, Script, wake

RESULT_GONE = b"*"  # a worker had the notice before, and Redis has since dropped its result
_LISTEN_BATCH = 1000
_LISTEN = Script("tasks/listen")
_TAKE = Script("tasks/take_notices")


class Notice(NamedTuple):
    id: str
    task: str
    state: State
    at: int
    value: bytes  # JSON, or RESULT_GONE
    error: Failure | None
    headers: dict[str, Any]


class Taken(NamedTuple):
    notices: list[Notice]
    is_all: bool  # no more are waiting for this worker
    dropped: int  # notices that Redis has given up since a worker last asked


class _Headers(Struct):
    headers: dict[str, Any] = {}


def listen(tasks: Collection[str], *, is_worker: bool) -> Op[None]:
    """Has Redis write notices for these tasks. Only a worker's call also shows that someone is there to take them."""
    names = ["", *tasks]
    for first in range(0, len(names), _LISTEN_BATCH):
        yield _LISTEN(int(is_worker), *names[first : first + _LISTEN_BATCH])


def take(
    worker: str, number: int, want: int, tasks: Collection[str], finished: Sequence[int], wait: float = 0
) -> Op[Taken]:
    """Gives notices, which are numbered from `number` on. Repeat that number until a call is answered.

    With `wait`, Redis first blocks until there may be a notice, or until `interrupt` is run.
    """
    wakeups = ["notices", f"notices:{worker}"] if wait else ()
    is_all, dropped, *flat = yield _TAKE(
        worker, number, want, f" {' '.join(tasks)} ", *finished, wakeups=wakeups, wait=wait
    )
    return Taken(list(map(_decode, flat[::2], flat[1::2])), bool(is_all), dropped)


def interrupt(worker: str) -> Op[None]:
    return wake(f"notices:{worker}")


def _decode(notice: bytes, error: bytes) -> Notice:
    first_line, value, payload = notice.split(b"\n", 2)
    _, task_id, state, at, _, task = first_line.decode(errors="replace").split(" ", 5)
    try:
        headers = msgspec.json.decode(payload, type=_Headers).headers if payload else {}
    except UNREADABLE:  # the message was malformed
        headers = {}
    failure = decode_result(b'{"state":"%b",%b}' % (state.encode(), error)).error if error else None
    return Notice(task_id, task, State(state), int(at), value, failure, headers)
