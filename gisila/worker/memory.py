"""Measures this process's memory, and frees the reference cycles that handlers leave behind."""

import gc
import math
import os
import sys
import time
from contextlib import suppress

_LEAST_GROWTH = 64 << 20
_CHECK_SECONDS = 0.02
_PAUSE_FACTOR = 50  # so that collections which free little take at most 2% of the time


def resident_bytes() -> int:
    """Without /proc, only the peak is known. On Windows it is 0."""
    with suppress(OSError), open("/proc/self/statm", "rb") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    if sys.platform == "win32":
        return 0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class _Collector:
    """Python collects garbage after so many new objects, whatever their size. This collects after so many bytes."""

    def __init__(self) -> None:
        self.is_on = False  # only in a process that does nothing but run tasks
        self._lowest = math.inf  # since the last collection
        self._next_at = 0.0

    def collect_if_grown(self) -> None:
        if not self.is_on or not gc.isenabled() or (now := time.monotonic()) < self._next_at:
            return
        self._next_at = now + _CHECK_SECONDS
        size = resident_bytes()
        self._lowest = min(self._lowest, size)
        if size - self._lowest > max(_LEAST_GROWTH, self._lowest / 4):
            started = time.thread_time()
            gc.collect()
            self._lowest = resident_bytes()
            if size - self._lowest < _LEAST_GROWTH / 4:
                self._next_at += (time.thread_time() - started) * _PAUSE_FACTOR


collector = _Collector()
