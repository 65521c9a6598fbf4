"""The data of the three plots, in the form that static/plots.js draws."""

from collections.abc import Sequence
from typing import Any

from gisila.monitoring.model import QueueStatus
from gisila.monitoring.samples import Series, even_series, step_starts
from gisila.store import Op
from gisila.store.history.samples import RESOLUTIONS, read_samples

_FINE, _MEDIUM, _COARSE = (resolution.step for resolution in RESOLUTIONS)
RANGES = {"2m": (_FINE, 60), "10m": (_FINE, 300), "1h": (_MEDIUM, 360), "24h": (_COARSE, 360)}
USUAL_RANGE = "10m"
_MOST_LINES = 6


def read_plots(queues: Sequence[QueueStatus], chosen_range: str, now: int, *, in_detail: bool) -> Op[dict[str, Any]]:
    """A line for each of the busiest queues; or for one queue in detail, with its failures and retries."""
    chosen_range = chosen_range if chosen_range in RANGES else USUAL_RANGE
    step, count = RANGES[chosen_range]
    starts = step_starts(now, step, count)
    busiest = sorted(queues, key=lambda queue: -(queue.ready + queue.held_count + queue.runs_last_minute))
    names = sorted(queue.name for queue in busiest[:_MOST_LINES])
    samples = yield from read_samples(names, step, count + 1)
    series = {name: even_series(samples[name], starts, now) for name in names}
    first_colour = 1 if in_detail else 0  # the first is too like that of failures
    plots = {field: _lines(series, field, first_colour) for field in ("backlog", "runs", "wait")}
    if in_detail:
        [only] = series.values()
        plots["runs"] = [
            _line("all runs", first_colour, only.runs),
            _line("retried", 3, only.retries),
            _line("failed", "error", only.failures),
        ]
    times = [start // 1000 for start in starts]
    return {"range": chosen_range, "left_out": len(queues) - len(names), "times": times, "lines": plots}


def _lines(series: dict[str, Series], field: str, first_colour: int) -> list[dict[str, Any]]:
    return [_line(name, index, getattr(each, field)) for index, (name, each) in enumerate(series.items(), first_colour)]


def _line(label: str, colour: int | str, values: Sequence[float | None]) -> dict[str, Any]:
    return {
        "label": label,
        "colour": f"--line-{colour}" if isinstance(colour, int) else f"--{colour}",
        "values": values,
    }
