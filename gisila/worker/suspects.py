"""Finds the task that keeps killing workers, while the worker's other slots go on working.

A suspect is a task that was running in three crashes or more, though never as the only task. Suspects start a few at
a time, so that the next crash takes few of them along. One that was in four crashes starts alone, or beside suspects
that have outlived their trial. After five, it needs an empty worker. recover.lua blames a task only for a crash in
which its worker held no other.
"""

import random
import time
from collections.abc import Callable

from gisila.protocol import transitions
from gisila.store.workers.acks import AckBuffer
from gisila.worker.executors.executor import Executor
from gisila.worker.run import Run

SUSPECT_AFTER = 3  # crashes
_ALONE_AFTER = 4
_GROUP = 4  # suspects that may be on trial together
_GROUP_TRIAL_SECONDS = 60.0
_FIRST_SOLO_TRIAL_SECONDS = 5.0
_SOLO_TRIAL_GROWTH = 6  # with each further crash
_LONGEST_PAUSE_SECONDS = 30.0  # without claims, while the worker waits for its runs to end
_LAST_RESORT_SECONDS = 3600.0
_MOST_REMEMBERED = 1000


class Suspects:
    """A trial is the first part of a suspect's run. It ends, so that a long bystander does not hold up the rest."""

    def __init__(self, executor: Executor, acks: AckBuffer, start: Callable[[Run], None]) -> None:
        self.solo: Run | None = None  # it waits to start alone, or is on trial alone; the worker claims nothing
        self._has_solo_started = False
        self._group: list[Run] = []
        self._first_seen: dict[str, float] = {}  # of those that must start alone
        self._executor = executor
        self._acks = acks
        self._start = start

    def admit(self, run: Run) -> None:
        if run.message.crashes >= _ALONE_AFTER:
            self._admit_alone(run)
            return
        self._group = [each for each in self._group if self._is_on_trial(each)]
        if len(self._group) < _GROUP:
            self._group.append(run)
            self._start(run)
        else:
            self._postpone(run, random.uniform(0.1, 1.5))  # spread out, so that quick ones do not return in a crowd

    def advance(self, is_open: bool) -> None:
        """Starts, postpones or releases the solo suspect. The fetcher calls this between exchanges."""
        if not (run := self.solo):
            return
        if self._has_solo_started:
            if not self._is_on_trial(run):
                self.solo = None
        elif not is_open:
            self.solo = None
            self._acks.add(transitions.returned(run.claimed))
        elif not self._in_the_way_of(run) and self._acks.is_empty:
            self._first_seen.pop(run.id, None)
            self._has_solo_started, run.timer_start = True, time.perf_counter()
            self._start(run)
        elif self._age_of_oldest_in_the_way(run) > (patience := self._patience(run)):
            self.solo = None
            self._postpone(run, min(patience, 30))

    def _admit_alone(self, run: Run) -> None:
        self._first_seen.setdefault(run.id, time.monotonic())
        if len(self._first_seen) > _MOST_REMEMBERED:
            del self._first_seen[next(iter(self._first_seen))]
        if self._age_of_oldest_in_the_way(run) > (patience := self._patience(run)):
            self._postpone(run, min(patience, 30))
        else:
            self.solo, self._has_solo_started = run, False

    def _patience(self, run: Run) -> float:
        """How old a run may be that the worker waits for. It grows, or a busy worker would never start the suspect.

        In the end it has no limit, since a worker that always has a long run empties in no other way.
        """
        waited = time.monotonic() - self._first_seen[run.id]
        patience = max(1.0, waited / 4)
        return patience if waited > _LAST_RESORT_SECONDS else min(patience, _LONGEST_PAUSE_SECONDS)

    def _in_the_way_of(self, suspect: Run) -> list[Run]:
        """The runs that must end before this suspect starts alone."""
        runs = list(self._executor.running.values())
        if suspect.message.crashes == _ALONE_AFTER:  # or long bystanders would run one after another
            runs = [run for run in runs if run.message.crashes < SUSPECT_AFTER or self._is_on_trial(run)]
        return [*runs, *self._executor.abandoned]

    def _age_of_oldest_in_the_way(self, suspect: Run) -> float:
        now = time.perf_counter()
        return max((now - run.timer_start for run in self._in_the_way_of(suspect)), default=0)

    def _is_on_trial(self, run: Run) -> bool:
        further_crashes = run.message.crashes - _ALONE_AFTER
        solo_seconds = _FIRST_SOLO_TRIAL_SECONDS * _SOLO_TRIAL_GROWTH ** min(further_crashes, 10)
        seconds = _GROUP_TRIAL_SECONDS if further_crashes < 0 else solo_seconds
        return self._executor.running.get(run.id) is run and time.perf_counter() - run.timer_start < seconds

    def _postpone(self, run: Run, seconds: float) -> None:
        note = f"it was running in {run.message.crashes} crashes, and waits for its turn to run apart from other tasks"
        transition = transitions.postponed(run.claimed, note, unknown_since=False, delay=int(seconds * 1000))
        transition.refund = True
        self._acks.add(transition)
