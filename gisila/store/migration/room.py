"""Whether a namespace will fit into its Redis in format 2, where a waiting task takes more room than before."""

from collections.abc import Callable
from typing import Any

from gisila.errors import StoreError, StoreFull, StoreUnavailable
from gisila.message import Cause, encode, new_id
from gisila.store.health import read_health
from gisila.store.migration import format1
from gisila.store.migration.batches import read_list
from gisila.store.request import Op, Request, Script

# What Redis allocates for a record beyond the text that it replaces.
_ADDED_IF_READY = 140
_ADDED_IF_PARKED = 30
_ADDED_FOR_STEP = 230
_ADDED_FOR_CAUSE = 400
_ROUNDING = 8  # the allocator adds about an eighth to a string, and nothing to a list's entry
_SPARE = 20  # a twentieth more may arrive before the migration starts
_SPARE_TASKS = 200
_PAGE = 500
_BLOCK_BYTES, _BLOCKS_AT_ONCE = 4000, 32  # of ballast.lua
_SURVEY = Script("migration/survey", checks_format=False)
_BALLAST = Script("migration/ballast", checks_format=False)


class _Estimate:
    def __init__(self, on_progress: Callable[[int], None]) -> None:
        self.backlog = 0
        self.growth = 0
        self.results = 0  # bytes, all of which may be evicted
        self._causes: set[int] = set()
        self._on_progress = on_progress

    def add_messages(self, texts: list[bytes], added: int) -> None:
        self.backlog += len(texts)
        self.growth += added * len(texts)
        self.add_steps(texts)
        self._on_progress(self.backlog)

    def add_steps(self, texts: list[bytes]) -> None:
        text = b"".join(texts)
        steps = text.count(b'{"type":"step",') + text.count(b'{"type":"fork",')
        self.growth += steps * _ADDED_FOR_STEP + len(text) // _ROUNDING

    def add_letters(self, texts: list[bytes]) -> None:
        for text in texts:
            letter = format1.decode_letter(text)
            cause, later_steps = encode(Cause.of(letter.reason, letter.error)), encode(letter.later_steps)
            self.add_steps([letter.message, later_steps])
            self.growth += len(letter.message) + len(later_steps) + len(letter.error.message) - len(text)
            if hash(cause) not in self._causes:
                self._causes.add(hash(cause))
                self.growth += len(cause) + _ADDED_FOR_CAUSE


def check_room(on_progress: Callable[[int], None]) -> Op[int]:
    """Raises StoreFull, or gives the length up to which the backlog may grow and still fit."""
    estimate = _Estimate(on_progress)
    for queue in (yield Request(None, ["SMEMBERS"], key="queues")):
        yield from _measure_queue(queue.decode(), estimate)
    yield from _scan_values("dead:letters", 20, estimate.add_letters)
    yield from _measure_unlisted(estimate)
    growth = estimate.growth + abs(estimate.growth) // _SPARE
    wanted = growth - estimate.results
    if growth > 0 and (missing := wanted - (yield from _free_bytes(wanted))) > 0:
        raise StoreFull(
            f"the {estimate.backlog:,} waiting tasks take more room in format 2, and Redis needs {_mebibytes(missing)} "
            "more for them: raise maxmemory by that much, or let the workers shorten the backlog. Nothing was changed"
        )
    return estimate.backlog + estimate.backlog // _SPARE + _SPARE_TASKS


def _measure_queue(queue: str, estimate: _Estimate) -> Op[None]:
    """From the tail, since workers take from the head meanwhile."""
    length = yield Request(None, ["LLEN"], key=f"ready:{queue}")
    for end in range(0, length, _PAGE):
        texts = yield Request(None, ["LRANGE", -end - _PAGE, -end - 1], key=f"ready:{queue}")
        estimate.add_messages(texts, _ADDED_IF_READY)
    yield from _scan_values(f"parked:{queue}", _PAGE, lambda texts: estimate.add_messages(texts, _ADDED_IF_PARKED))
    yield from _scan_values(f"large:{queue}", 4, estimate.add_steps)


def _measure_unlisted(estimate: _Estimate) -> Op[None]:
    cursor: bytes | int = 0
    while cursor != b"0":
        cursor, result_bytes, keys = yield _SURVEY(cursor)
        estimate.results += result_bytes
        for key in map(bytes.decode, keys):
            if key.startswith("join:"):
                estimate.add_steps([(yield Request(None, ["HGET", "body"], key=key)) or b""])
                estimate.growth += _ADDED_FOR_STEP
            else:
                estimate.add_steps((yield from read_list(key)))


def _scan_values(key: str, count: int, add: Callable[[list[Any]], None]) -> Op[None]:
    cursor: bytes | int = 0
    while cursor != b"0":
        cursor, flat = yield Request(None, ["HSCAN", cursor, "COUNT", count], key=key)
        add(flat[1::2])


def _free_bytes(wanted: int) -> Op[int]:
    """Negative for a Redis that is past its limit. Where Redis does not tell its limit, at most about `wanted`."""
    try:
        health = yield from read_health()
        if health.maxmemory:
            return health.maxmemory - health.used_memory
    except StoreUnavailable:
        raise
    except StoreError:  # the user may not run INFO
        pass
    return (yield from _try_ballast(wanted)) if wanted > 0 else 0


def _try_ballast(wanted: int) -> Op[int]:
    name, blocks = new_id(), 0
    try:
        while blocks * _BLOCK_BYTES < wanted:
            before, blocks = blocks, (yield _BALLAST(name, _BLOCKS_AT_ONCE))
            if blocks <= before:  # Redis has evicted it
                blocks = before
                break
    except StoreFull:
        blocks = max(0, blocks - _BLOCKS_AT_ONCE)  # the last ones went past the limit
    yield _BALLAST(name, 0)
    return blocks * _BLOCK_BYTES


def _mebibytes(size: int) -> str:
    return f"{-(-size >> 20):,} MiB"
