"""The records of format 2 that a message of format 1 becomes: one for itself, and one for each step behind it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gisila.protocol import workflow
from gisila.protocol.message import LATEST_TIME, Cause, encode, header_of, new_id
from gisila.protocol.transitions import Destination
from gisila.store.migration import format1

_DEFAULTS = {
    "max_retries": None,
    "retries": 0,
    "expires_in": None,
    "expires_at": None,
    "dedupe": None,
    "schedule": None,
    "slot": None,
    "deliveries": 1,
    "crashes": 0,
    "alone": False,
    "unknown_since": None,
    "note": "",
    "at": 0,
    "due": 0,
}


class Write(NamedTuple):
    """As write.lua takes it."""

    action: str
    id: str
    header: bytes = b""
    rest: bytes = b""
    detail: bytes | str = ""


def writes_of(message: format1.Message, queue: str, action: str, detail: bytes | str = "") -> list[Write]:
    """The message's own record comes last, since a letter blocks the steps that it finds behind it."""
    fields = {
        name: min(value, LATEST_TIME) if type(value) is int else value
        for name, default in _DEFAULTS.items()
        if (value := getattr(message, name)) != default
    }
    if (size := group_size(message)) is not None:
        fields["size"] = size
    payload = _payload(message if size is None else format1.Call(message.id, message.task))
    if not message.then:  # nearly all messages, so this is worth a short cut
        header = _header(message.task, queue, message.branch, header_of(fields))
        return [Write(action, message.id, header, b"\n\n" + payload, detail)]
    first = workflow.Step(message.id, message.task, queue, payload, fields, 0, False)
    records = workflow.messages_of([first, *_nodes(message.then)], Destination(queue, workflow.JOIN_TASK))
    writes = []
    for position, (to, task_id, body, extras) in enumerate(records, 1):
        header = _header(to.task, to.queue, message.branch if position == len(records) else None, body)
        writes.append(Write("waiting", task_id, header, body[body.index(b"\n") :], (extras and extras.fork) or ""))
    return [*writes[1:], writes[0]._replace(action=action, detail=detail)]


def malformed(text: bytes, queue: str, action: str, detail: bytes | str = "", task_id: str = "") -> Write:
    """Its input is not JSON, as in tasks/_lanes.lua, so a worker makes it a dead letter that shows these bytes."""
    found = format1.match_id(text)
    task_id = task_id or (found[1].decode() if found else new_id())
    return Write(action, task_id, encode({"task": "", "q": queue}), b"\n!\n" + text, detail)


def letter_detail(letter: format1.DeadLetter) -> bytes:
    cause = encode(Cause.of(letter.reason, letter.error)).decode()
    return encode({"cause": cause, "message": letter.error.message, "at": letter.at})


def group_size(message: format1.Message) -> int | None:
    """None unless the message is the task that ends a group."""
    size = bytes(message.args)[1:-1] if message.task == workflow.JOIN_TASK else b""
    return int(size) if size.isdigit() else None


def _header(task: str, queue: str, branch: tuple[str, int] | None, body: bytes) -> bytes:
    """`body` starts with the end of the header."""
    links = b',"group":"%b","index":%d' % (branch[0].encode(), branch[1]) if branch else b""
    return b'{"task":"%b","q":"%b"%b%b' % (task.encode(), queue.encode(), links, body[: body.index(b"\n")])


def _nodes(nodes: Sequence[format1.StoredStep | format1.Fork]) -> list[workflow.Step | workflow.Fork]:
    return [
        _step(node)
        if isinstance(node, format1.StoredStep)
        else workflow.Fork(node.id, list(map(_nodes, node.branches)))
        for node in nodes
    ]


def _step(step: format1.StoredStep) -> workflow.Step:
    fields: dict[str, Any] = {} if step.max_retries is None else {"max_retries": step.max_retries}
    delay = min(step.delay, LATEST_TIME)
    return workflow.Step(step.id, step.task, step.queue, _payload(step), fields, delay, step.immutable)


def _payload(call: format1.Call) -> bytes:
    parts = {"args": call.args, "kwargs": call.kwargs, "headers": call.headers}
    return encode({name: text for name, text in parts.items() if len(text)})
