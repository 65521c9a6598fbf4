"""Dead letters. They are listed in pages of up to 100, which only ever shrink once a later page has begun."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gisila.errors import ArgumentError
from gisila.message import Cause, DeadLetter, Failure, message_json, new_id
from gisila.store.portions import in_portions
from gisila.store.request import Op, Script

_BATCH = 200
_PAGES_AT_ONCE = 50
_READ = Script("tasks/read_dead")
_REMOVE = Script("tasks/remove_dead")


class DeadIndex(NamedTuple):
    total: int
    dropped: int  # by the release that wrote format 1, to make room
    ids: list[str]


class DeadSummary(Struct, gc=False):
    """A dead letter without its message and traceback."""

    id: str
    task: str
    queue: str
    reason: str
    error: Failure
    at: int


class _Stored(Struct):
    task: str
    queue: str
    at: int
    cause: Cause
    message: str


Pages = dict[int, list[DeadSummary]]
_decode = msgspec.json.Decoder(_Stored).decode


def read_index(offset: int = 0, count: int = -1) -> Op[DeadIndex]:
    """Newest first. A negative count gives all."""
    total, dropped = (int(each or 0) for each in (yield _READ("totals")))
    pages: list[int] = []
    listed = 0
    for page, size in (yield from _page_sizes()).items() if count else ():
        if not pages and size <= offset:
            offset -= size
        elif count < 0 or listed < offset + count:
            pages.append(page)
            listed += size
    ids = list(chain.from_iterable((yield from _ids_on(pages))))[offset:]
    return DeadIndex(total, dropped, ids if count < 0 else ids[:count])


def read_letters(ids: Sequence[str]) -> Op[list[DeadLetter]]:
    """Leaves out the ids that have none."""
    letters = []
    for task_id, stored, record in (yield from _read("letters", ids)):
        cause = stored.cause
        message = record.split(b"\n", 2)[2] if cause.reason == "malformed" else message_json(task_id, record)
        error = cause.failure(stored.message)
        letters.append(DeadLetter(task_id, stored.task, stored.queue, cause.reason, error, stored.at, message))
    return letters


def read_summaries(ids: Sequence[str]) -> Op[list[DeadSummary]]:
    """Leaves out the ids that have none."""
    return [
        DeadSummary(task_id, each.task, each.queue, each.cause.reason, Failure(each.cause.type, each.message), each.at)
        for task_id, each, _ in (yield from _read("summaries", ids))
    ]


def all_summaries(known: Pages | None = None) -> Op[list[DeadSummary]]:
    """Newest first. `known` is kept up to date, so that the next call with it reads only the pages that changed."""
    known = {} if known is None else known
    sizes, last_known = (yield from _page_sizes()), max(known, default=0)
    changed = [page for page, size in sizes.items() if page >= last_known or len(known.get(page, ())) != size]
    pages = {page: known.get(page, []) for page in sizes}
    for page, ids in zip(changed, (yield from _ids_on(changed)), strict=True):
        pages[page] = yield from read_summaries(ids)
    known.clear()
    known |= pages
    return list(chain.from_iterable(pages.values()))


def replay(ids: Sequence[str]) -> Op[int]:
    """Queues the tasks again under their own ids, with fresh retries and no expiry. Gives how many.

    Malformed messages stay, and raise if nothing else was asked for.
    """
    malformed = {each.id for each in (yield from read_summaries(ids)) if each.reason == "malformed"}
    if malformed and malformed.issuperset(ids):
        raise ArgumentError("a malformed message cannot be replayed: read its bytes, then discard it")
    return (yield from _remove("replay", [each for each in ids if each not in malformed]))


def discard(ids: Sequence[str]) -> Op[int]:
    return _remove("discard", ids)


def _remove(action: str, ids: Sequence[str]) -> Op[int]:
    done = count = 0
    while done < len(ids):
        looked_at, removed = divmod((yield _REMOVE(new_id(), action, *ids[done : done + _BATCH])), 1000)
        done, count = done + looked_at, count + removed
    return count


def _page_sizes() -> Op[dict[int, int]]:
    """Newest first."""
    flat = yield _READ("pages")
    return dict(sorted(zip(flat[::2], flat[1::2], strict=True), reverse=True))


def _ids_on(pages: Sequence[int]) -> Op[list[list[str]]]:
    lists = []
    for first in range(0, len(pages), _PAGES_AT_ONCE):
        lists += yield _READ("ids", *pages[first : first + _PAGES_AT_ONCE])
    return [[each.decode() for each in ids] for ids in lists]


def _read(what: str, ids: Sequence[str]) -> Op[list[tuple[str, _Stored, bytes]]]:
    def read_first(batch: Sequence[str]) -> Op[list[list[bytes]]]:
        rows: list[list[bytes]] = yield _READ(what, *batch)
        return rows

    rows = yield from in_portions(ids, _BATCH, read_first)
    return [(task_id, _decode(row[0]), row[1]) for task_id, row in zip(ids, rows, strict=True) if row]
