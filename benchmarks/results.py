"""What a run saves as JSON, and how a row compares."""

import statistics
from pathlib import Path

import msgspec
from msgspec import Struct

from benchmarks.case import Figures
from benchmarks.rows import Row
from testbed.tools import ROOT

FOLDER: Path = ROOT / ".tools" / "bench-results"


class Trials(Struct):
    """One system on one case. With no samples and no error, it lacks the feature."""

    count: int
    samples: list[Figures] = []
    error: str = ""
    took: float = 0

    def median(self, figure: str) -> float | None:
        return statistics.median(each[figure] for each in self.samples) if self.samples and not self.error else None


Outcome = dict[str, Trials]  # by system


class Results(Struct):
    machine: str
    is_quick: bool
    rows: dict[str, Outcome] = {}

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.format(msgspec.json.encode(self)))


def load(paths: list[Path]) -> Results:
    """A later file's rows replace an earlier one's, whole, so that each row still compares within one run."""
    first, *later = (msgspec.json.decode(path.read_bytes(), type=Results) for path in paths)
    for results in later:
        first.rows |= results.rows
        first.is_quick |= results.is_quick
    return first


def ranked_peers(row: Row, outcome: Outcome) -> list[tuple[str, float]]:
    """The best comes first."""
    medians = {name: trials.median(row.figure) for name, trials in outcome.items() if name != "gisila"}
    measured = [(name, value) for name, value in medians.items() if value is not None]
    return sorted(measured, key=lambda pair: pair[1], reverse=row.more_is_better)


def advantage(row: Row, value: float, other: float) -> float:
    return value / other if row.more_is_better else other / value


def ratio(row: Row, outcome: Outcome) -> float | None:
    """How many times as good as the best peer Gisila is. Unknown if any trial failed."""
    ours, peers = outcome["gisila"].median(row.figure), ranked_peers(row, outcome)
    if ours is None or not peers or any(trials.error for trials in outcome.values()):
        return None
    return advantage(row, ours, peers[0][1])


def is_met(row: Row, outcome: Outcome) -> bool | None:
    if row.under:
        value = outcome["gisila"].median(row.figure)
        return None if value is None else value < row.under
    times = ratio(row, outcome)
    return None if times is None or row.times is None else times >= row.times
