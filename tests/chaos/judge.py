"""Compares what was accepted with what ran. It reads ledgers and raw messages, and no account that Gisila keeps."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

# A claim that was answered while its worker was stopped starts when the worker continues.
_AFTER_CONTINUING = 2.0
# A thread's last line is written a moment before its worker hears that it has ended.
_THREAD_LAG = 0.5


class Harm(NamedTuple):
    """A worker was killed, or stopped for long enough to lose its lease."""

    began: float
    ended: float


@dataclass(slots=True)
class Run:
    process: str
    started: float
    delivery: int
    ended: float | None = None


@dataclass
class Verdict:
    repeats: int = 0
    lost: list[str] = field(default_factory=list)
    doubled: list[str] = field(default_factory=list)  # enqueued twice, or run again with no harmed worker to blame
    invented: list[str] = field(default_factory=list)

    @property
    def is_clean(self):
        return not (self.lost or self.doubled or self.invented)


class Judge:
    def __init__(self, concurrency):
        self.owed, self.allowed = set(), set()
        self.harms = defaultdict(list)
        self.runs = defaultdict(list)
        self._concurrency = concurrency
        self._starts = defaultdict(list)

    def read(self, lines):
        for process, at, (what, *words) in lines:
            if what == "start":
                self.runs[words[0]].append(Run(process, at, int(words[1])))
                self._starts[process].append(at)
            elif what == "end":
                next(run for run in self.runs[words[0]] if run.process == process and not run.ended).ended = at
            else:
                first, count, steps = map(int, words[1:])
                keys = (f"{number}/{step}" for number in range(first, first + count) for step in range(steps))
                (self.owed if what == "accepted" else self.allowed).update(keys)
        for starts in self._starts.values():
            starts.sort()

    def witness(self, key):
        """A message that lies in the queue with no worker."""
        self.runs[key].append(Run("", 1, 1, 1))

    def verdict(self):
        verdict = Verdict(lost=[key for key in self.owed if not any(run.ended for run in self.runs.get(key, ()))])
        for key, runs in self.runs.items():
            if "@" not in key and key not in self.allowed:
                verdict.invented.append(key)
            if len(runs) > 1:
                verdict.repeats += len(runs) - 1
                is_one_message = len({run.delivery for run in runs}) == len(runs)
                if not is_one_message or sum(not self._was_harmed(run) for run in runs) > 1:
                    verdict.doubled.append(key)
        return verdict

    def _was_harmed(self, run):
        return any(
            run.started <= harm.ended + _AFTER_CONTINUING and self._was_held_at(run, harm.began)
            for harm in self.harms[run.process]
        )

    def _was_held_at(self, run, moment):
        """Acks travel with claims, so a worker that went on to claim batch after batch had acked this run."""
        if run.ended is None or run.ended >= moment - _THREAD_LAG:
            return True
        starts = self._starts[run.process]
        return bisect_left(starts, moment) - bisect_left(starts, run.ended) <= 2 * self._concurrency
