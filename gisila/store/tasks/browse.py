"""Looking at what waits in a queue, at a cost that does not grow with its backlog."""

from collections.abc import Sequence
from typing import NamedTuple

from gisila.protocol.message import Message, decode_header, message_json
from gisila.store.request import Op, Script

_LONGEST_PAYLOAD = 4000
_BATCH = 500
_WAITING = Script("tasks/waiting")


class WaitingMessage(NamedTuple):
    header: Message
    text: str  # its JSON, or the start of it
    is_whole: bool

    @property
    def due(self) -> int:
        """When it could, or can, start."""
        return self.header.due or self.header.at


class Waiting(NamedTuple):
    ready: list[WaitingMessage]
    delayed: list[WaitingMessage]


def next_waiting(queues: Sequence[str], ready: int, delayed: int, *, open_large: bool = True) -> Op[dict[str, Waiting]]:
    """So many from the head of each queue. `delayed` is at least 1.

    Without `open_large`, a large task costs no more than a small one, and shows only its header.
    """
    waiting = {}
    for first in range(0, len(queues), _BATCH):
        batch = queues[first : first + _BATCH]
        reply = yield _WAITING(ready, delayed, _LONGEST_PAYLOAD, int(open_large), *batch)
        for queue, lists in zip(batch, reply, strict=True):
            waiting[queue] = Waiting(*([_waiting_message(*parts) for parts in each] for each in lists))
    return waiting


def _waiting_message(task_id: bytes, start: bytes, is_whole: int) -> WaitingMessage:
    text = message_json(task_id.decode(), start).decode(errors="replace")
    return WaitingMessage(decode_header(task_id.decode(), start), text, bool(is_whole))
