"""Putting messages in, exactly once however often a request is resent."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from gisila.errors import StoreError
from gisila.message import encode, new_id
from gisila.settlement import Destination, Join, Outgoing
from gisila.store.request import Argument, Op, Request, Script

MAX_BATCH_MESSAGES = 1000
MAX_BATCH_BYTES = 1 << 20
_MAX_BATCH_RUNS = 500  # some managed services refuse a command with 4,000 arguments
_ENQUEUE = Script("tasks/enqueue")


class Extras(Struct, omit_defaults=True):
    dedupe: dict[str, str] = {}  # message id -> key
    joins: Sequence[Join] = ()
    events: bool = False


class _Sender:
    def __init__(self) -> None:
        self.id = new_id()
        self.stamp = 0


# By process id, because uWSGI forks without Python's hooks, and Redis drops a shared sender's requests as resends.
_idle_senders: defaultdict[int, list[_Sender]] = defaultdict(list)


class Delivery:
    """Messages on their way, in atomic batches that each keep Redis busy for a millisecond or two."""

    def __init__(self, messages: Sequence[Outgoing], extras: Extras | None = None) -> None:
        self.accepted = 0
        self.holders: dict[str, str] = {}  # id of a duplicate -> id of the task that holds its dedupe key
        self._messages = messages
        self._extras = extras
        self._unanswered: tuple[Request, int] | None = None
        self._idle_senders = _idle_senders[os.getpid()]
        try:
            self._sender = self._idle_senders.pop()
        except IndexError:
            self._sender = _Sender()

    def send(self) -> Op[dict[str, str]]:
        """Gives `holders`. If it is interrupted, it can be run again."""
        while self.accepted < len(self._messages):
            request, count = self._unanswered = self._unanswered or self._next_batch()
            try:
                duplicates = yield request
            except StoreError as error:
                error.accepted = self.accepted
                raise
            self._unanswered = None
            self.accepted += count
            if duplicates:
                self.holders |= msgspec.json.decode(duplicates)
        self._idle_senders.append(self._sender)
        return self.holders

    def _next_batch(self) -> tuple[Request, int]:
        sender, extras = self._sender, self._extras
        sender.stamp = max(sender.stamp + 1, time.time_ns() // 1000)  # a time, so that receipts show their age
        runs: list[tuple[Destination, list[bytes]]] = []
        current, size, count = None, 0, 0
        for destination, body in self._messages[self.accepted : self.accepted + MAX_BATCH_MESSAGES]:
            if size >= MAX_BATCH_BYTES or len(runs) >= _MAX_BATCH_RUNS:
                break
            if destination != current:
                current = destination
                bodies: list[bytes] = []
                runs.append((destination, bodies))
            bodies.append(body)
            size += len(body)
            count += 1
        if extras and count < len(self._messages):
            ids = [body[7:39].decode() for _, bodies in runs for body in bodies] if extras.dedupe else []
            keys = {each: extras.dedupe[each] for each in ids if each in extras.dedupe}
            extras = Extras(keys, () if self.accepted else extras.joins, extras.events)
        arguments: list[Argument] = [sender.id, sender.stamp, encode(extras) if extras else ""]
        for destination, bodies in runs:
            arguments += (*destination, len(bodies), *bodies)
        return _ENQUEUE(*arguments), count
