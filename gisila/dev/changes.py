"""Notices when a manifest or a module of the app is saved.

watchfiles says when to look. A snapshot of the files then says what changed, so a save counts even if it came while
nothing was watching, as during start-up.
"""

import asyncio
import logging
import re
import time
from collections.abc import AsyncGenerator, Collection, Iterable, Iterator
from contextlib import aclosing, suppress
from pathlib import Path

from watchfiles import Change, awatch

from gisila.validation.files import MANIFEST_SUFFIXES, walk_project

_SURROGATE = re.compile("[\udc80-\udcff]")
_REST_MS = 250  # an editor empties a file before it writes it
_LOOK_ANYWAY_SECONDS = 5  # network disks and the targets of symbolic links send no events
_REST_FACTOR = 20  # so that looking at a large project takes at most 5% of a core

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
        folders, look_at, is_due = _folders(paths), 0.0, True
        async with aclosing(_watch(folders)) as batches:
            async for events in batches:
                is_due |= time.monotonic() > look_at + _LOOK_ANYWAY_SECONDS or _may_matter(events, folders)
                if not is_due or time.monotonic() < look_at:
                    continue
                started = time.thread_time()
                snapshot = take_snapshot(manifests, code)
                if differences(before, snapshot) - differences(previous, snapshot):
                    return snapshot
                previous, is_due = snapshot, snapshot != before
                if not is_due and _folders(paths) != folders:
                    break
                look_at = time.monotonic() + _REST_FACTOR * (time.thread_time() - started)


def differences(one: Snapshot, other: Snapshot) -> set[Path]:
    return {path for path, _ in one.items() ^ other.items()}


async def _watch(folders: Collection[Path]) -> AsyncGenerator[Events, None]:
    """Yields the events of each quarter of a second, even if there were none."""
    # watchfiles can neither watch nor report a name that is not UTF-8.
    watchable = [folder for folder in folders if not _SURROGATE.search(str(folder))]
    for must_poll in (None, True) if watchable else ():
        try:
            batches = awatch(
                *watchable,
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
        except OSError:  # the system has no watches left, or a folder has gone since it was listed
            continue
        except (RuntimeError, ExceptionGroup):  # an event had such a name; watchfiles may wrap the error
            break
    await asyncio.sleep(_REST_MS / 1000)  # the caller lists the folders again
    yield set()


def _may_matter(events: Events, folders: Collection[Path]) -> bool:
    """A file that is neither a manifest nor a module, such as a log or SQLite's journal, does not."""
    paths = [Path(path) for _, path in events]
    return any(path.suffix.lower() in (".py", *MANIFEST_SUFFIXES) or path in folders or path.is_dir() for path in paths)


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
