"""Notices when a manifest or a module of the app is saved.

watchfiles says when to look. A snapshot of the files then says what changed, so a save counts even if it came while
nothing was watching, as during start-up.
"""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Collection, Iterable, Iterator
from contextlib import aclosing, suppress
from pathlib import Path

from watchfiles import Change, awatch

from gisila.validation.files import MANIFEST_SUFFIXES, walk_project

_REST_MS = 250  # an editor empties a file before it writes it
_LOOK_ANYWAY_SECONDS = 5  # network disks and the targets of symbolic links send no events

logging.getLogger("watchfiles").setLevel(logging.WARNING)  # it logs every event

Snapshot = dict[Path, tuple[int, int]]
Events = set[tuple[Change, str]]


def take_snapshot(manifests: Iterable[Path], code: Iterable[Path]) -> Snapshot:
    snapshot = {}
    for path in (*_files(manifests, MANIFEST_SUFFIXES), *_files(code, (".py",))):
        with suppress(OSError):  # deleted since it was listed
            status = path.stat()
            snapshot[path.absolute()] = (status.st_mtime_ns, status.st_size)
    return snapshot


async def next_change(before: Snapshot, manifests: Collection[Path], code: Collection[Path]) -> Snapshot:
    """Waits until some file differs from `before` and is the same in two snapshots in a row."""
    previous, paths = before, [*manifests, *code]
    while True:
        folders, look_at = _folders(paths), 0.0
        async with aclosing(_watch(folders)) as batches:
            async for events in batches:
                if previous == before and time.monotonic() < look_at and not _may_matter(events, before):
                    continue
                snapshot = take_snapshot(manifests, code)
                if differences(before, snapshot) - differences(previous, snapshot):
                    return snapshot
                previous, look_at = snapshot, time.monotonic() + _LOOK_ANYWAY_SECONDS
                if _folders(paths) != folders:
                    break


def differences(one: Snapshot, other: Snapshot) -> set[Path]:
    return {path for path, _ in one.items() ^ other.items()}


async def _watch(folders: Collection[Path]) -> AsyncGenerator[Events, None]:
    """Yields the events of each quarter of a second, even if there were none."""
    for must_poll in (None, True):
        with suppress(OSError):  # the system has no watches left, or a folder has gone since it was listed
            batches = awatch(
                *folders,
                recursive=False,  # or it would also watch every folder of a virtual environment
                watch_filter=None,
                debounce=_REST_MS,
                step=_REST_MS,
                rust_timeout=_REST_MS,
                yield_on_timeout=True,
                force_polling=must_poll,
                ignore_permission_denied=True,
            )
            async with aclosing(batches):
                async for events in batches:
                    yield events
    await asyncio.sleep(_REST_MS / 1000)  # the caller lists the folders again
    yield set()


def _may_matter(events: Events, known: Snapshot) -> bool:
    """A write to a file that is neither a manifest nor a module, such as a log, does not."""
    return any(change != Change.modified or Path(path) in known for change, path in events)


def _folders(paths: Iterable[Path]) -> set[Path]:
    """A file is watched through the nearest folder that exists, since it may be replaced or not be there yet."""
    folders: set[Path] = set()
    for path in map(Path.absolute, paths):
        if path.is_dir():
            folders.update(folder for folder, _ in walk_project(path))
        else:
            folders.add(next(parent for parent in path.parents if parent.is_dir()))
    return folders


def _files(paths: Iterable[Path], suffixes: tuple[str, ...]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        for folder, names in walk_project(path):
            yield from (folder / name for name in names if name.lower().endswith(suffixes))
