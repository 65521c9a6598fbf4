"""The steps of a migration. Each can be repeated, so one that was killed is simply run again."""

from typing import NamedTuple

from gisila.errors import NewerFormat, StoreError
from gisila.store.migration.batches import convert_sources
from gisila.store.migration.drain import Running, drain
from gisila.store.migration.room import check_room
from gisila.store.request import Op, Script

OLD, MIGRATING, CURRENT = "1", "1 to 2", "2"
_FIRST_ARRIVALS = 1000
_READ_FORMAT = Script("migration/read_format", checks_format=False)
_SET_ASIDE = Script("migration/set_aside", checks_format=False)
_SWEEP = Script("migration/sweep", checks_format=False)
_CLEAN = Script("migration/clean", checks_format=False)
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
    """Producers go on until the end. If they send more than was allowed for, it measures again and allows for more."""
    arrivals = _FIRST_ARRIVALS
    while True:
        try:
            measured = yield from check_room(arrivals, progress.measured)
        except StoreError:
            if (yield from read_format()) == OLD:
                raise
            return  # another migration has changed the keys under this one
        backlog = yield from drain(measured + arrivals, progress.waiting)
        if backlog is None:
            return
        arrivals = 2 * (backlog - measured)


def _convert(progress: Progress) -> Op[Migrated | None]:
    """Each script does nothing unless its step is due: see _keys.lua."""
    while (yield _SET_ASIDE()):
        pass
    while (results := (yield _SWEEP())) is not None:
        progress.converted_results(results)
    yield from convert_sources(progress.converted_tasks)
    while (yield _CLEAN()):
        pass
    counts = yield _FINISH()
    return Migrated(counts[0], counts[1], counts[2], bool(counts[3])) if counts else None
