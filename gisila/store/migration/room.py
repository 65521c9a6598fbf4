"""Whether a namespace will fit into its Redis in format 2, where a waiting task takes more room than before."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gisila.errors import StoreError, StoreFull, StoreUnavailable
from gisila.protocol.message import UNREADABLE, Cause, encode
from gisila.store.health import read_health
from gisila.store.migration import format1
from gisila.store.migration.batches import read_list
from gisila.store.request import Op, Request, Script

# What Redis allocates for a record beyond the text that it replaces.
_ADDED_IF_READY = 115
_ADDED_IF_PARKED = 30
_ADDED_FOR_STEP = 180
_ADDED_FOR_CAUSE = 400
_ROUNDING = 4  # the allocator adds up to a quarter to a string, and little to a list's entry
_MARGIN = 512 << 10  # Redis's buffers differ from one look to the next
_PAGE = 200
_BLOCK_BYTES, _BLOCKS_AT_ONCE = 4000, 32  # of ballast.lua
_MOST_LOSSES = 3
_SURVEY = Script("migration/survey", checks_format=False)
_BALLAST = Script("migration/ballast", checks_format=False)


class _Estimate:
    def __init__(self, on_progress: Callable[[int], None]) -> None:
        self.backlog = 0
        self.growth = 0
        self.results = 0  # bytes, all of which may be evicted
        self._causes: set[int] = set()
        self._on_progress = on_progress

    def add_ready(self, texts: list[bytes]) -> None:
        self.add_listed(texts)
        self._count(len(texts), _ADDED_IF_READY)

    def add_parked(self, texts: list[bytes]) -> None:
        self.add_steps(texts)
        self._count(len(texts), _ADDED_IF_PARKED)

    def add_listed(self, texts: list[bytes]) -> None:
        """Entries of a list, which become strings."""
        text = b"".join(texts)
        self.growth += _count_steps(text) * _ADDED_FOR_STEP + len(text) // _ROUNDING

    def add_steps(self, texts: list[bytes]) -> None:
        """Strings, which grow only if they are cut into steps."""
        self.add_listed([text for text in texts if _count_steps(text)])

    def add_letters(self, texts: list[bytes]) -> None:
        for text in texts:
            with suppress(*UNREADABLE):  # then it is kept as it is
                self._add_letter(format1.decode_letter(text), len(text))

    def add_results(self, size: int) -> None:
        self.results += size
        self._on_progress(self.backlog)

    def _add_letter(self, letter: format1.DeadLetter, size: int) -> None:
        cause, later_steps = encode(Cause.of(letter.reason, letter.error)), encode(letter.later_steps)
        self.add_steps([letter.message, later_steps])
        self.growth += len(letter.message) + len(later_steps) + len(letter.error.message) - size
        if hash(cause) not in self._causes:
            self._causes.add(hash(cause))
            self.growth += len(cause) + _ADDED_FOR_CAUSE

    def _count(self, tasks: int, added: int) -> None:
        self.backlog += tasks
        self.growth += tasks * added
        self._on_progress(self.backlog)


def check_room(arrivals: int, on_progress: Callable[[int], None]) -> Op[int]:
    """Gives the length of the backlog, if it fits with that many more tasks. Raises StoreFull if not."""
    estimate = _Estimate(on_progress)
    for queue in (yield Request(None, ["SMEMBERS"], key="queues")):
        yield from _measure_queue(queue.decode(), estimate)
    yield from _scan_values("dead:letters", 20, estimate.add_letters)
    yield from _measure_unlisted(estimate)
    wanted = estimate.growth + arrivals * _ADDED_IF_READY - estimate.results
    # A Redis that is past its limit may migrate as long as it does not grow.
    if estimate.growth > 0 and wanted > 0 and (missing := wanted - (yield from _free_bytes(wanted))) > 0:
        raise StoreFull(
            f"the {estimate.backlog:,} waiting tasks take more room in format 2, and Redis needs "
            f"{_mebibytes(missing + _MARGIN)} more for them: raise maxmemory by that much, or let the workers shorten "
            "the backlog. Nothing was changed"
        )
    return estimate.backlog


def _measure_queue(queue: str, estimate: _Estimate) -> Op[None]:
    """From the tail, since workers take from the head meanwhile."""
    length = yield Request(None, ["LLEN"], key=f"ready:{queue}")
    for end in range(0, length, _PAGE):
        estimate.add_ready((yield Request(None, ["LRANGE", -end - _PAGE, -end - 1], key=f"ready:{queue}")))
    yield from _scan_values(f"parked:{queue}", _PAGE, estimate.add_parked)
    yield from _scan_values(f"large:{queue}", 4, estimate.add_steps)


def _measure_unlisted(estimate: _Estimate) -> Op[None]:
    cursor: bytes | int = 0
    while cursor != b"0":
        cursor, result_bytes, keys = yield _SURVEY(cursor)
        estimate.add_results(result_bytes)
        for key in map(bytes.decode, keys):
            if key.startswith("join:"):
                estimate.add_steps([(yield Request(None, ["HGET", "body"], key=key)) or b""])
                estimate.growth += _ADDED_FOR_STEP
            else:
                estimate.add_listed((yield from read_list(key)))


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
    return (yield from _try_ballast(wanted))


def _try_ballast(wanted: int) -> Op[int]:
    """Fills the room to see how much there is. The filler may expire, be evicted, or go with another migration's."""
    blocks = most = losses = 0
    try:
        while most * _BLOCK_BYTES < wanted and losses < _MOST_LOSSES:
            before, blocks = blocks, (yield _BALLAST(_BLOCKS_AT_ONCE))
            most, losses = max(most, blocks), losses + (blocks <= before)
    except StoreFull:
        most = max(0, most - _BLOCKS_AT_ONCE)  # the last ones went past the limit
    yield _BALLAST(0)
    return most * _BLOCK_BYTES


def _count_steps(text: bytes) -> int:
    return text.count(b'{"type":"step",') + text.count(b'{"type":"fork",')


def _mebibytes(size: int) -> str:
    return f"{-(-size >> 20):,} MiB"
