"""How a workflow advances. Each message carries the rest of its chain, so only a group keeps state in the store.

A group ends in a built-in task that has the group's id, collects the parts, and carries on as any step would.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec import Raw

from gisila.message import Branch, Fork, Message, Step
from gisila.settlement import Destination, Join, Outgoing

JOIN_TASK = "gisila.join"
MAX_FAN_OUT_BYTES = 32 << 20  # one script queues them all; lua/lib/joins.lua limits the way back
Nodes = Sequence[Step | Fork]


class TooLarge(Exception):
    """Every member of a group gets its own copy of the result before it."""


@dataclass
class Launch:
    """What has to be stored to start a chain."""

    home: Destination  # where a group without members ends
    messages: list[Outgoing] = field(default_factory=list)
    joins: list[Join] = field(default_factory=list)
    size: int = 0

    def add(self, nodes: Nodes, previous: bytes | None, branch: Branch | None) -> None:
        """`previous` is the JSON of the result before this chain, and `branch` is where its own result goes."""
        first, *rest = nodes
        if isinstance(first, Step):
            args = first.args if previous is None or first.immutable else [Raw(previous), *first.args]
            message = Message(
                first.id, first.task, args, first.kwargs, first.headers, first.max_retries, then=rest, branch=branch
            )
            self.messages.append((Destination(first.queue, first.task, first.delay), message.body()))
            self.size += len(self.messages[-1][1])
            if previous is not None and self.size > MAX_FAN_OUT_BYTES:
                raise TooLarge(
                    f"passing a result on takes over {MAX_FAN_OUT_BYTES >> 20} MiB: pass a reference instead"
                )
            return
        body = Message(first.id, JOIN_TASK, [len(first.branches)], then=rest, branch=branch).body()
        if not first.branches:
            self.messages.append((self.home, body))
            return
        self.joins.append(Join(first.id, len(first.branches), body.decode()))
        for index, members in enumerate(first.branches):
            self.add(members, previous, Branch(first.id, index))


def walk(nodes: Nodes) -> Iterator[Step | Fork]:
    for node in nodes:
        yield node
        if isinstance(node, Fork):
            for members in node.branches:
                yield from walk(members)
