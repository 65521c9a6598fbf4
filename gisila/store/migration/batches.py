"""Converts the sources that _sources.lua lists, a batch at a time.

A batch always becomes the same records in the same order, and stays in its source until the last is written. So a
migration can go on from the middle of a batch that another began.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gisila.names import DEFAULT_QUEUE
from gisila.protocol.message import UNREADABLE, encode, new_id
from gisila.store.migration import format1
from gisila.store.migration.records import Write, group_size, letter_detail, malformed, writes_of
from gisila.store.request import Op, Request, Script, pairs
from gisila.store.workers.catalog import Catalog, revision_of

_MOST_WRITES = 250
_MOST_BYTES = 256 << 10
_PAGE = 250
_READ = Script("migration/read_batch", checks_format=False)
_WRITE = Script("migration/write", checks_format=False)


class _Source(NamedTuple):
    kind: str
    queue: str
    cause: str  # why claimed messages go back


class _Item(NamedTuple):
    name: bytes
    score: bytes
    text: bytes


class _Spent(Struct):
    """What format 1 no longer needs once a batch is written."""

    items: int = 0
    bytes: int = 0
    large: list[str] = []  # ids of large messages
    keys: list[str] = []
    groups: dict[str, int] = {}  # id -> size of those whose parts move to format 2


def convert_sources(on_progress: Callable[[int, int], None]) -> Op[None]:
    while batch := (yield _READ()):
        token, written, converted, total, *names, flat = batch
        on_progress(converted, total)
        source, spent = _Source(*(name.decode() for name in names)), _Spent()
        items = list(map(_Item, flat[::3], flat[1::3], flat[2::3]))
        writes = yield from _convert(source, items, spent)
        yield from _write(token, writes, written, spent)


def read_list(key: str) -> Op[list[bytes]]:
    lines: list[bytes] = []
    while page := (yield Request(None, ["LRANGE", len(lines), len(lines) + _PAGE - 1], key=key)):
        lines += page
        if len(page) < _PAGE:
            break
    return lines


def _convert(source: _Source, items: Sequence[_Item], spent: _Spent) -> Op[list[Write]]:
    if source.kind == "catalogs":
        return (yield from _convert_catalogs(items))
    writes: list[Write] = []
    for item in items:
        if spent.bytes >= _MOST_BYTES or len(writes) >= _MOST_WRITES:
            break
        spent.items += 1
        spent.bytes += len(item.text)
        if source.kind == "revoked":
            writes.append(Write("revoke", item.name.decode()))
        elif item.name and not item.text:  # an index that outlived its entry
            continue
        elif source.kind in ("dead", "groups"):
            writes += yield from _convert_unqueued(source, item, spent)
        else:
            writes += yield from _convert_message(source, item, spent)
    return writes


def _convert_message(source: _Source, item: _Item, spent: _Spent) -> Op[list[Write]]:
    text, queue = item.text, source.queue
    action, due = "ready" if source.kind == "claimed" else source.kind, item.score if source.kind == "delayed" else ""
    ticket = format1.match_ticket(text)
    if ticket and (body := (yield Request(None, ["HGET", ticket[1]], key=f"large:{queue}"))):
        text = body + ticket[2]
        spent.large.append(ticket[1].decode())
        spent.bytes += len(body)
    try:
        message = format1.decode_message(text)
        yield from _add_sequel(message, spent)
    except UNREADABLE:
        return [malformed(text, queue, action, due)]
    if source.kind == "claimed":
        _redeliver(message, msgspec.json.decode(source.cause, type=format1.Interruption))
    if (size := group_size(message)) is not None:
        if failure := (yield Request(None, ["HGET", "failure"], key=f"join:{message.id}")):
            spent.keys.append(f"join:{message.id}")
            result = format1.decode_result(failure)
            return writes_of(message, queue, "given_up", b"%b %b" % (result.state.encode(), encode(result.error)))
        spent.groups[message.id] = size
    return writes_of(message, queue, action, due)


def _convert_unqueued(source: _Source, item: _Item, spent: _Spent) -> Op[list[Write]]:
    """What cannot be read must not stop a migration halfway. A worker makes a dead letter of it."""
    try:
        if source.kind == "dead":
            return _convert_letter(format1.decode_letter(item.text))
        return (yield from _convert_group(item.text, spent))
    except UNREADABLE:
        return [malformed(item.text, DEFAULT_QUEUE, "ready")]


def _convert_group(body: bytes, spent: _Spent) -> Op[list[Write]]:
    """The body lacks its closing brace. After it may come the name of a sequel, and the lines to add to that."""
    start, *lines = body.split(b"\n")
    message = format1.decode_message(start + b"}")
    yield from _add_sequel(message, spent)
    message.then += map(format1.decode_sequel_line, lines[1:])
    spent.groups[message.id] = group_size(message) or 0
    return writes_of(message, "", "waiting")


def _convert_letter(letter: format1.DeadLetter) -> list[Write]:
    if letter.reason == "malformed":
        return [malformed(letter.message, letter.queue, "dead", letter_detail(letter), letter.id)]
    try:
        message = format1.decode_message(letter.message)
    except UNREADABLE:  # written by hand, with a name that no task can have
        return _convert_letter(msgspec.structs.replace(letter, reason="malformed"))
    message.then += letter.later_steps
    return writes_of(message, letter.queue, "dead", letter_detail(letter))


def _convert_catalogs(items: Sequence[_Item]) -> Op[list[Write]]:
    """The last to be published decides a route, so those that the stored routes agree with come last."""
    routes = pairs((yield Request(None, ["HGETALL"], key="migration:routes")))
    catalogs = {item.name.decode(): msgspec.json.decode(item.text, type=Catalog) for item in items}

    def rank(pool: str) -> tuple[int, str]:
        return -sum(routes.get(task) != known.queue.encode() for task, known in catalogs[pool].items()), pool

    revisions = (revision_of(pool, catalogs[pool]) for pool in sorted(catalogs, key=rank))
    return [Write("publish", name, rest=text, detail=pool) for name, pool, text in revisions]


def _add_sequel(message: format1.Message, spent: _Spent) -> Op[None]:
    if message.sequel:
        key = f"sequel:{message.sequel[0]}"
        lines = yield from read_list(key)
        message.then += map(format1.decode_sequel_line, lines)
        spent.keys.append(key)
        spent.bytes += sum(map(len, lines))


def _redeliver(message: format1.Message, cause: format1.Interruption) -> None:
    message.deliveries += 1
    message.note = cause.note
    message.crashes += cause.is_crash
    message.alone &= cause.is_crash


def _write(token: bytes | str, writes: Sequence[Write], written: int, spent: _Spent) -> Op[None]:
    """Gives up if the token is stale: the caller then reads how far the batch has got."""
    for chunk in _chunks(writes[written:]):
        written += len(chunk)
        new_token, removal = new_id(), encode(spent) if written >= len(writes) else ""
        request = _WRITE(token, new_token, written, removal, *(part for write in chunk for part in write))
        while (reply := (yield request)) == b"evicting":
            pass
        if reply == b"stale":
            return
        token = new_token


def _chunks(writes: Sequence[Write]) -> Iterator[list[Write]]:
    """At least one, even if it is empty."""
    chunk: list[Write] = []
    size = 0
    for write in writes:
        if len(chunk) >= _MOST_WRITES or size >= _MOST_BYTES:
            yield chunk
            chunk, size = [], 0
        chunk.append(write)
        size += len(write.rest) + len(write.detail)
    yield chunk
