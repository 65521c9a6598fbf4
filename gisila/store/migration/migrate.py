"""The steps of a migration. Each can be repeated, so one that was killed is simply run again."""

from typing import NamedTuple

from gisila.errors import NewerFormat, StoreError
from gisila.store.migration.batches import convert_sources
from gisila.store.migration.drain import Running, drain
from gisila.store.migration.room import check_room
from gisila.store.request import Op, Script

OLD, MIGRATING, CURRENT = "1", "1 to 2", "2"
_GROWTH_BEFORE_EVICTING = 256 << 10
_READ_FORMAT = Script("migration/read_format", checks_format=False)
_SET_ASIDE = Script("migration/set_aside", checks_format=False)
_SWEEP = Script("migration/sweep", checks_format=False)
_FINISH = Script("migration/finish", checks_format=False)


class Migrated(NamedTuple):
    tasks: int
    dead_letters: int
    results: int
    has_evicted: bool


class Progress:
    """Is told how each step goes. This one shows nothing."""

    def measured(self, tasks: int) -> None: ...

    def waiting(self, running: Running) -> None: ...

    def converted_results(self, count: int) -> None: ...

    def converted_tasks(self, count: int, total: int) -> None: ...


def read_format() -> Op[str | None]:
    """None for an empty namespace. Raises NewerFormat."""
    stored = yield _READ_FORMAT()
    found = stored.decode() if stored else None
    if found not in (None, OLD, MIGRATING, CURRENT):
        raise NewerFormat(
            f"the namespace is stored in format {found} and this release reads {CURRENT}; upgrade gisila to use it"
        )
    return found


def migrate(progress: Progress | None = None) -> Op[Migrated | None]:
    """Gives None if there was nothing to do, or another migration has finished first."""
    progress, migrated = progress or Progress(), None
    while (stored := (yield from read_format())) in (OLD, MIGRATING):
        if stored == OLD:
            yield from _stop_old_processes(progress)
        else:
            migrated = yield from _convert(progress)
    return migrated


def _stop_old_processes(progress: Progress) -> Op[None]:
    """Leaves the format as it is if the backlog has outgrown what was measured."""
    try:
        longest_backlog = yield from check_room(progress.measured)
    except StoreError:
        if (yield from read_format()) == OLD:  # or else another migration has changed the keys under this one
            raise
    else:
        yield from drain(longest_backlog, progress.waiting)


def _convert(progress: Progress) -> Op[Migrated | None]:
    while (yield _SET_ASIDE()):
        pass
    while (yield from _sweep(progress, is_last=False)):  # a scan misses keys if Redis restarts under it
        pass
    yield from convert_sources(progress.converted_tasks)
    yield from _sweep(Progress(), is_last=True)
    counts = yield _FINISH()
    return Migrated(counts[0], counts[1], counts[2], bool(counts[3])) if counts else None


def _sweep(progress: Progress, *, is_last: bool) -> Op[int]:
    """Gives how many results and groups it found.

    Most results shrink, so a full Redis loses none of them, unless they are of the kind that grows.
    """
    cursor, total, growth = b"0", 0, 0
    while cursor:
        cursor, found, added, results = yield _SWEEP(cursor, int(growth > _GROWTH_BEFORE_EVICTING), int(is_last))
        total, growth = total + found, growth + added
        if found:
            progress.converted_results(results)
    return total
