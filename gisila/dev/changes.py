"""Notices when manifests or the app's code are saved."""

import asyncio
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gisila.validation.files import MANIFEST_SUFFIXES, walk_project

_POLL_SECONDS = 0.25

Snapshot = dict[Path, tuple[int, int]]


def take_snapshot(manifests: Iterable[Path], code: Iterable[Path]) -> Snapshot:
    snapshot = {}
    for path in (*_files(manifests, MANIFEST_SUFFIXES), *_files(code, (".py",))):
        with suppress(OSError):  # deleted since it was listed
            status = path.stat()
            snapshot[path.absolute()] = (status.st_mtime_ns, status.st_size)
    return snapshot


async def next_change(before: Snapshot, manifests: Collection[Path], code: Collection[Path]) -> Snapshot:
    """Waits until a file differs and has come to rest, since an editor empties a file before it writes it."""
    previous, pause = before, _POLL_SECONDS
    while True:
        await asyncio.sleep(pause)
        started = time.thread_time()
        snapshot = take_snapshot(manifests, code)
        if differences(before, snapshot) - differences(previous, snapshot):
            return snapshot
        previous, pause = snapshot, max(_POLL_SECONDS, 20 * (time.thread_time() - started))  # 5% of a core at most


def differences(one: Snapshot, other: Snapshot) -> set[Path]:
    return {path for path, _ in one.items() ^ other.items()}


def _files(paths: Iterable[Path], suffixes: tuple[str, ...]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        for folder, names in walk_project(path):
            yield from (folder / name for name in names if name.lower().endswith(suffixes))
