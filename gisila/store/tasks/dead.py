"""Dead letters: the newest 10,000, or 64 MiB of them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gisila.errors import ArgumentError
from gisila.message import UNREADABLE, DeadLetter, decode_message, encode
from gisila.store.portions import in_portions
from gisila.store.request import Op, Script
from gisila.workflow import walk

_BATCH = 100
_READ = Script("tasks/read_dead")
_REMOVE = Script("tasks/remove_dead")


class DeadIndex(NamedTuple):
    total: int
    dropped: int  # older letters that made room
    ids: list[str]


class _Removal(Struct, omit_defaults=True):
    id: str
    at: int
    queue: str = ""
    body: str | None = None
    dedupe: str | None = None
    forget: list[str] = []


def read_index(offset: int = 0, count: int = -1) -> Op[DeadIndex]:
    """Newest first. A negative count gives all."""
    total, dropped, ids = yield _READ("ids", offset, count)
    return DeadIndex(total, int(dropped), [each.decode() for each in ids])


def read_letters(ids: Sequence[str]) -> Op[list[DeadLetter]]:
    """Leaves out the ids that have none."""
    return list(filter(None, (yield from in_portions(ids, _BATCH, _read_first))))


def replay(ids: Sequence[str]) -> Op[int]:
    """Queues the messages again under their own ids, with fresh retries and no expiry. Gives how many.

    Letters that hold no readable message stay, and raise if nothing else was asked for.
    """
    count, unreadable = yield from _remove(ids, _replay_of)
    if unreadable and unreadable == len(ids):
        raise ArgumentError("a malformed message cannot be replayed: read its bytes, then discard it")
    return count


def discard(ids: Sequence[str]) -> Op[int]:
    count, _ = yield from _remove(ids, lambda letter: _Removal(letter.id, letter.at))
    return count


def _read_first(ids: Sequence[str]) -> Op[list[DeadLetter | None]]:
    return [text and msgspec.json.decode(text, type=DeadLetter) for text in (yield _READ("letters", *ids))]


def _remove(ids: Sequence[str], removal_of: Callable[[DeadLetter], _Removal | None]) -> Op[tuple[int, int]]:
    """Gives how many letters were removed, and how many had no removal."""
    done = removed = kept = 0
    while done < len(ids):
        letters = yield from _read_first(ids[done : done + _BATCH])
        done += len(letters)
        removals = [removal_of(letter) for letter in letters if letter]
        kept += removals.count(None)
        removed += yield _REMOVE(encode([removal for removal in removals if removal]))
    return removed, kept


def _replay_of(letter: DeadLetter) -> _Removal | None:
    try:
        message = decode_message(letter.message)
    except UNREADABLE:
        return None
    if message.id != letter.id:
        return None
    message.retries = message.crashes = message.at = message.due = 0
    message.expires_in = message.expires_at = message.unknown_since = None
    message.deliveries, message.alone, message.note = 1, False, ""
    message.then, message.sequel = [*message.then, *letter.later_steps], None
    forget = [message.id, *(node.id for node in walk(message.then))]
    return _Removal(letter.id, letter.at, letter.queue, message.body().decode(), message.dedupe, forget)
