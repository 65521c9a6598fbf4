"""Putting messages in, exactly once however often a request is resent."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from gisila.message import encode, new_id
from gisila.settlement import Join
from gisila.store.request import Argument, Op, Script

MAX_BATCH_MESSAGES = 1000
MAX_BATCH_BYTES = 1 << 20
_MAX_BATCH_ARGUMENTS = 3900  # some managed services refuse 4,000
_ENQUEUE = Script("enqueue")


class Destination(NamedTuple):
    queue: str  # empty: where workers published the task, or else the default queue
    task: str
    delay: int = 0
    eta: int = 0


Outgoing = tuple[Destination, bytes]


class Extras(Struct, omit_defaults=True):
    dedupe: str | None = None  # for a batch of one message
    joins: Sequence[Join] = ()
    events: bool = False


class _Sender:
    def __init__(self) -> None:
        self.id = new_id()
        self.stamp = 0


_idle_senders: list[_Sender] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_senders.clear)


class Batch:
    """One atomic enqueue. `send()` may be run again after an interruption without doubling anything."""

    def __init__(self, messages: Sequence[Outgoing], extras: Extras | None = None) -> None:
        try:
            self._sender = sender = _idle_senders.pop()
        except IndexError:
            self._sender = sender = _Sender()
        # A time, so that old receipts can be told by their age.
        sender.stamp = max(sender.stamp + 1, time.time_ns() // 1000)
        arguments: list[Argument] = [sender.id, sender.stamp, encode(extras) if extras else ""]
        current, count_at = None, 0
        for destination, body in messages:
            if destination != current:
                if count_at:
                    arguments[count_at] = len(arguments) - count_at - 1
                arguments += (*destination, 0)
                current, count_at = destination, len(arguments) - 1
            arguments.append(body)
        if count_at:
            arguments[count_at] = len(arguments) - count_at - 1
        self._request = _ENQUEUE(*arguments)

    def send(self) -> Op[str | None]:
        """Gives the id of the task that already holds the dedupe key, if one does."""
        holder = yield self._request
        _idle_senders.append(self._sender)
        return holder.decode() if holder else None


def split(messages: Iterable[Outgoing]) -> Iterator[list[Outgoing]]:
    """Batches that each keep Redis busy for about a millisecond or two."""
    batch: list[Outgoing] = []
    size, arguments, current = 0, 0, None
    for message in messages:
        if len(batch) >= MAX_BATCH_MESSAGES or size >= MAX_BATCH_BYTES or arguments >= _MAX_BATCH_ARGUMENTS:
            yield batch
            batch, size, arguments, current = [], 0, 0, None
        batch.append(message)
        size += len(message[1])
        arguments += 1 if message[0] == current else 6
        current = message[0]
    if batch:
        yield batch
